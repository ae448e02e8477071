#include "producers/relay/program.h"

#include "producers/ipc.h"
#include "producers/relay/chunks.h"
#include "producers/relay/port.h"
#include "producers/relay/routes.h"

#define SYNC_WAIT_MS 1000
#define STUCK_AFTER_MS 100

static void on_ready(void *context, uint32_t events)
{
	struct relay_program *program = context;

	link_ready(&program->link, events);
	relay_schedule(program);
}

static void on_sync_deadline(void *context)
{
	struct relay_program *program = context;

	FOR_EACH_CHANNEL(channel, program)
	channel->member->is_slow |= channel->syncs_owed > 0;
	relay_schedule(program);
}

static bool is_behind(const struct relay_channel *channel)
{
	return link_backlog(&channel->link) >= RELAY_BEHIND;
}

static void on_stuck_deadline(void *context)
{
	struct relay_program *program = context;

	FOR_EACH_CHANNEL(channel, program)
	channel->is_stuck = is_behind(channel);
	relay_schedule(program);
}

struct relay_program *program_new(struct relay *relay, struct account *account, int fd,
				  struct ucred peer)
{
	struct relay_program *program = malloc(sizeof(*program));
	struct error err;

	if (!program) {
		close(fd);
		account_disconnect(account);
		return NULL;
	}
	*program = (struct relay_program){
		.relay = relay,
		.link = { .watch = { .ready = on_ready, .context = program }, .account = account },
		.peer = peer,
		.sync_deadline = { .fire = on_sync_deadline, .context = program },
		.stuck_deadline = { .fire = on_stuck_deadline, .context = program },
	};
	LIST_APPEND(&relay->programs, program, in_all);
	if (link_open(&program->link, relay->loop, fd, &err) == 0)
		return program;
	program_free(program);
	return NULL;
}

static void finish(struct relay_channel *channel)
{
	chunks_scrape(channel, true);
	route_end(channel);
}

void program_free(struct relay_program *program)
{
	struct account *account = program->link.account;

	if (program->link.is_broken)
		routes_note(program, "was disconnected for breaking the protocol");
	link_send(&program->link);
	FOR_EACH_CHANNEL(channel, program)
	finish(channel);
	if (program->is_runnable)
		LIST_REMOVE(&program->relay->runnable, program, in_runnable);
	LIST_REMOVE(&program->relay->programs, program, in_all);
	timer_cancel(&program->sync_deadline);
	timer_cancel(&program->stuck_deadline);
	link_close(&program->link);
	memory_release(&program->shm, account);
	for (size_t i = 0; i < program->sources.count; i++)
		user_bytes_clear(&program->sources.items[i].descriptor, account);
	free(program->sources.items);
	user_bytes_clear(&program->name, account);
	user_bytes_clear(&program->version, account);
	user_bytes_clear(&program->writers, account);
	account_disconnect(account);
	free(program);
}

static void answer_syncs(struct relay_program *program)
{
	FOR_EACH_CHANNEL(channel, program)
	{
		if (!program->sync_count || !channel->syncs_owed || channel->member->is_slow)
			continue;
		if (!timer_is_pending(&program->sync_deadline))
			timer_after(&program->sync_deadline, program->relay->loop, SYNC_WAIT_MS);
		return;
	}
	timer_cancel(&program->sync_deadline);
	for (size_t i = 0; i < program->sync_count; i++)
		ipc_reply_empty(&program->link, program->syncs[i]);
	program->sync_count = 0;
}

/*
 * A program is read as fast as the fastest member that it records for takes its data, so with one
 * member it is the program's own memory that fills. Members that it records nothing for may still
 * be waiting for its triggers, so they are kept waiting only briefly.
 */
static bool must_wait(struct relay_program *program)
{
	bool has_behind = false;
	bool has_others = false;
	bool are_stuck = true;

	FOR_EACH_CHANNEL(channel, program)
	{
		if (is_behind(channel))
			link_send(&channel->link);
		channel->is_stuck &= is_behind(channel);
		if (is_behind(channel)) {
			has_behind = true;
			are_stuck &= channel->is_stuck;
		} else if (channel->is_served) {
			return false;
		} else {
			has_others = true;
		}
	}
	if (!has_behind || (has_others && are_stuck))
		return false;
	if (has_others && !timer_is_pending(&program->stuck_deadline))
		timer_after(&program->stuck_deadline, program->relay->loop, STUCK_AFTER_MS);
	return true;
}

/* Only between frames, so that a member gets what the program committed first. */
static void answer_scrapes(struct relay_program *program)
{
	FOR_EACH_CHANNEL(channel, program)
	{
		if (channel->wants_finish && program->link.bytes_received >= channel->finish_at) {
			finish(channel);
			continue;
		}
		if (channel->scrapes_asked)
			chunks_scrape(channel, false);
		for (; channel->scrapes_asked; channel->scrapes_asked--)
			channel_queue_bare(&channel->link, CHANNEL_SCRAPED);
	}
}

static bool send_all(struct relay_program *program)
{
	bool has_more_to_read = false;

	link_send(&program->link);
	FOR_EACH_CHANNEL(channel, program)
	{
		link_send(&channel->link);
		has_more_to_read |= channel->link.is_readable;
	}
	return has_more_to_read;
}

static void read_frame(struct relay_program *program, struct span frame)
{
	port_read_frame(program, frame);
	if (program->role == ROLE_LISTER) {
		port_list_programs(program->relay, &program->link);
		program->role = ROLE_PROGRAM;
	}
}

enum link_progress program_work(struct relay_program *program)
{
	struct ipc_link *link = &program->link;
	struct span frame;

	FOR_EACH_CHANNEL(channel, program)
	route_receive(channel);
	answer_syncs(program);

	bool waits = program->sync_count == RELAY_MOST_SYNCS || must_wait(program);
	link_pause(link, waits);
	if (waits)
		return send_all(program) || (program->sync_count < RELAY_MOST_SYNCS &&
					     !must_wait(program))
			       ? LINK_BUSY
			       : LINK_IDLE;
	timer_cancel(&program->stuck_deadline);
	if (program->is_committing) {
		chunks_commit_some(program);
		if (!program->is_committing && program->commit_request)
			ipc_reply_empty(link, program->commit_request);
		return LINK_BUSY;
	}
	if (link_take_frame(link, &frame)) {
		read_frame(program, frame);
		return program->role == ROLE_PROGRAM ? LINK_BUSY : LINK_CLOSED;
	}
	if (link->has_ended)
		return LINK_CLOSED;
	answer_scrapes(program);
	answer_syncs(program);
	if (!send_all(program) && !link->is_readable)
		return LINK_IDLE;
	if (link->is_readable)
		link_receive(link);
	return LINK_BUSY;
}
