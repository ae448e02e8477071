#include "producers/relay/routes.h"

#include <sys/ioctl.h>

#include "base/cleanup.h"
#include "base/socket.h"
#include "producers/ipc.h"

#define INSTANCE_BASE(id) ((id) & ~(uint64_t)UINT32_MAX)
/* Chunks are dropped well before this, so it bounds only what cannot be dropped. */
#define MOST_UNSENT (2 * SHM_MAX_SIZE + 8 * MIB)
#define FIELD_INSTANCE_ID FIELD_GetAsyncCommandResponse_StopDataSource_instance_id

_Static_assert(CHANNEL_START == FIELD_GetAsyncCommandResponse_start_data_source &&
		       CHANNEL_STOP == FIELD_GetAsyncCommandResponse_stop_data_source &&
		       CHANNEL_FLUSH == FIELD_GetAsyncCommandResponse_flush &&
		       CHANNEL_SET_UP == FIELD_GetAsyncCommandResponse_setup_data_source &&
		       CHANNEL_CLEAR == FIELD_GetAsyncCommandResponse_clear_incremental_state,
	       "a command keeps its number");

bool member_notify(struct relay_member *member, struct relay_notice notice, int fd)
{
	struct error err;

	if (!member->awaits_room && socket_send(member->fd, &notice, sizeof(notice), fd) > 0)
		return true;
	if (errno == EAGAIN && !member->awaits_room)
		member->awaits_room = watch_start(&member->watch, member->relay->loop, member->fd,
						  EPOLLIN | EPOLLOUT, &err) == 0;
	return false;
}

/* The command's message is `fields` then `tail`. */
static void send_command(struct relay_program *program, uint32_t command, struct span fields,
			 struct span tail)
{
	uint8_t head[IPC_MOST_HEAD];
	uint8_t *out = ipc_put_length(head, command, fields.size + tail.size);

	out = mempcpy(out, fields.data, fields.size);
	ipc_reply(&program->link, program->command_request, true, span_of(head, out - head), tail);
}

/* For the commands whose only field is the first, and a number. */
static void send_number(struct relay_program *program, uint32_t command, uint64_t value)
{
	uint8_t fields[IPC_NUMBER_ROOM];

	send_command(program, command, span_of(fields, wire_put_number(fields, 1, value) - fields),
		     (struct span){ 0 });
}

struct relay_channel *route_of_buffer(const struct relay_program *program, uint64_t buffer_id)
{
	FOR_EACH_CHANNEL(channel, program)
	if (channel->buffer_base == BUFFER_BASE(buffer_id) && buffer_id != BUFFER_OF_GONE_MEMBER)
		return channel;
	return NULL;
}

struct relay_channel *route_of_instance(const struct relay_program *program, uint64_t instance_id)
{
	FOR_EACH_CHANNEL(channel, program)
	if (channel->instance_base == INSTANCE_BASE(instance_id))
		return channel;
	return NULL;
}

void routes_broadcast(struct relay_program *program, enum channel_message kind, struct span body)
{
	FOR_EACH_CHANNEL(channel, program)
	channel_queue_bytes(&channel->link, kind, body);
}

void routes_note(struct relay_program *program, const char *text)
{
	FOR_EACH_CHANNEL(channel, program)
	if (channel->is_served)
		channel_queue_bytes(&channel->link, CHANNEL_SHORTFALL, span_of_text(text));
}

static void detach(struct relay_channel *channel)
{
	struct relay_program *program = TAKE(channel->program);

	if (!program)
		return;

	struct relay_writer *writers = (void *)program->writers.data;
	LIST_REMOVE(&program->channels, channel, in_program);
	/* A program that has ended keeps its count, for the last scrapes of its other members. */
	program->served_count -= channel->is_served && !program->link.has_ended;
	for (size_t i = 0; i < channel->instances.count; i++)
		send_number(program, CHANNEL_STOP, channel->instances.items[i]);
	for (size_t i = 0; i < program->writers.size / sizeof(*writers); i++)
		if (writers[i].buffer_id &&
		    BUFFER_BASE(writers[i].buffer_id) == channel->buffer_base)
			writers[i].buffer_id = BUFFER_OF_GONE_MEMBER;
	relay_schedule(program);
}

void route_drop(struct relay_channel *channel)
{
	detach(channel);
	LIST_REMOVE(&channel->member->channels, channel, in_member);
	link_close(&channel->link);
	free(channel->instances.items);
	free(channel);
}

static void send_the_rest(struct relay_channel *channel)
{
	link_send(&channel->link);
	if (!channel->link.awaits_room)
		route_drop(channel);
}

void route_end(struct relay_channel *channel)
{
	detach(channel);
	channel_queue_bare(&channel->link, CHANNEL_END);
	link_pause(&channel->link, true);
	send_the_rest(channel);
}

static void on_ready(void *context, uint32_t events)
{
	struct relay_channel *channel = context;

	link_ready(&channel->link, events);
	if (channel->program)
		relay_schedule(channel->program);
	else
		send_the_rest(channel);
}

static void introduce(struct relay_channel *channel)
{
	const struct relay_program *program = channel->program;
	struct ipc_link *link = &channel->link;

	channel_queue_bytes(link, CHANNEL_HELLO, user_bytes_span(&program->name));
	if (program->command_request)
		channel_queue_bare(link, CHANNEL_TAKES_COMMANDS);
	for (size_t i = 0; i < program->sources.count; i++)
		channel_queue_bytes(link, CHANNEL_REGISTER,
				    user_bytes_span(&program->sources.items[i].descriptor));
	channel_queue_bare(link, CHANNEL_INTRODUCED);
}

/* Ids go round, so that what a program still writes for a member that has gone finds no other. */
static void give_ids(struct relay_channel *channel, struct relay_program *program)
{
	do {
		channel->instance_base = (uint64_t)program->channels_opened << 32;
		channel->buffer_base = (uint16_t)(program->channels_opened++ << 8);
	} while (route_of_buffer(program, channel->buffer_base));
}

static bool open_channel(struct relay_member *member, struct relay_program *program)
{
	uint64_t bit = UINT64_C(1) << member->index;
	struct relay_notice notice = { NOTICE_PROGRAM, program->peer.uid, program->peer.pid };
	struct error err;
	int pair[2];

	if (!member->takes_channels || !program->is_initialized || program->members_told & bit)
		return true;
	if (member->awaits_room ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
		return false;

	AUTO_FD int theirs = pair[1];
	struct relay_channel *channel = malloc(sizeof(*channel));
	if (!channel) {
		close(pair[0]);
		return false;
	}
	*channel = (struct relay_channel){
		.member = member,
		.link = { .watch = { .ready = on_ready, .context = channel },
			  .account = member->account,
			  .is_trusted = true,
			  .most_unsent = MOST_UNSENT },
	};
	LIST_PREPEND(&member->channels, channel, in_member);
	if (link_open(&channel->link, member->relay->loop, pair[0], &err) < 0 ||
	    !member_notify(member, notice, theirs)) {
		route_drop(channel);
		return false;
	}
	program->members_told |= bit;
	give_ids(channel, program);
	channel->program = program;
	LIST_PREPEND(&program->channels, channel, in_program);
	introduce(channel);
	relay_schedule(program);
	return true;
}

void route_open(struct relay_member *member, struct relay_program *program)
{
	struct relay_notice notice = { NOTICE_SHORTFALL,
				       .text = "some programs are not recorded: " RELAY_PROGRAM
					       " is out of memory or descriptors; see ulimit -n" };

	if (!open_channel(member, program) && !member->awaits_room)
		member_notify(member, notice, -1);
}

/* A connection gets its memory once, so the first member that wants it chooses the sizes. */
static bool announce_memory(struct relay_channel *channel, struct channel_pair sizes)
{
	struct relay_program *program = channel->program;
	struct account *account = program->link.account;

	if (program->has_memory_announced)
		return true;
	if (!program->shm.base) {
		struct shm shm = memory_choose_sizes(
			(struct memory_sizes){ sizes.first, sizes.second }, program->hint, account);
		struct error err;
		int fd = memory_create(&shm, account, &err);

		if (fd < 0) {
			channel_queue(&channel->link, CHANNEL_SHORTFALL,
				      span_of_text("is not recorded: "), span_of_text(err.text));
			return false;
		}
		program->shm = shm;
		link_queue_fd(&program->link, fd);
	}
	send_number(program, FIELD_GetAsyncCommandResponse_setup_tracing,
		    program->shm.page_size / KIB);
	program->has_memory_announced = true;
	return true;
}

/* SetupDataSource and StartDataSource have the same fields. */
static bool forward_config(struct relay_channel *channel, enum channel_message kind,
			   struct span message)
{
	uint64_t id = channel->instance_base + wire_find(message, FIELD_INSTANCE_ID).value;
	struct span config =
		wire_find(message, FIELD_GetAsyncCommandResponse_StartDataSource_config).bytes;
	AUTO_FREE uint8_t *changed = malloc(config.size + IPC_NUMBER_ROOM);
	uint8_t fields[2 * IPC_NUMBER_ROOM];

	if (!changed || (kind == CHANNEL_SET_UP && !ARRAY_PUSH(&channel->instances, id)))
		return false;
	channel->program->served_count += !channel->is_served;
	channel->is_served = true;

	/* Of two values of one field, the later counts. */
	uint8_t *end = config.size ? mempcpy(changed, config.data, config.size) : changed;
	if (channel->buffer_base)
		end = wire_put_number(
			end, FIELD_DataSourceConfig_target_buffer,
			channel->buffer_base +
				wire_find(config, FIELD_DataSourceConfig_target_buffer).value);

	uint8_t *out =
		ipc_put_length(wire_put_number(fields, FIELD_INSTANCE_ID, id),
			       FIELD_GetAsyncCommandResponse_StartDataSource_config, end - changed);
	send_command(channel->program, kind, span_of(fields, out - fields),
		     span_of(changed, end - changed));
	return true;
}

static void forward_stop(struct relay_channel *channel, struct span message)
{
	uint64_t id = channel->instance_base + wire_find(message, FIELD_INSTANCE_ID).value;

	for (size_t i = 0; i < channel->instances.count; i++)
		if (channel->instances.items[i] == id)
			channel->instances.items[i] =
				channel->instances.items[--channel->instances.count];
	send_number(channel->program, CHANNEL_STOP, id);
}

/* Flush and ClearIncrementalState. An answer stands for all lower ids, so the relay gives those. */
static void forward_list(struct relay_channel *channel, enum channel_message kind,
			 struct span message)
{
	uint8_t fields[CHANNEL_MOST_HEAD + IPC_NUMBER_ROOM];
	uint8_t *out = fields;
	struct wire_field field;

	WIRE_FOR_EACH(field, message) {
		if (field.number == FIELD_INSTANCE_ID) {
			field.value += channel->instance_base;
		} else if (field.number == FIELD_GetAsyncCommandResponse_Flush_request_id) {
			channel->flush_asked = field.value;
			channel->flush_sent = field.value = ++channel->program->last_flush_id;
		}
		if (out < fields + CHANNEL_MOST_HEAD)
			out = wire_put_number(out, field.number, field.value);
	}
	/* A program that reads nothing is not sent a pile of requests to clear. */
	if (kind == CHANNEL_FLUSH || !channel->program->link.awaits_room)
		send_command(channel->program, kind, span_of(fields, out - fields),
			     (struct span){ 0 });
}

/* False: the channel cannot go on. */
static bool obey(struct relay_channel *channel, enum channel_message kind, struct span body)
{
	int unread = 0;

	switch (kind) {
	case CHANNEL_MEMORY_SIZES:
		return announce_memory(channel, channel_pair_of(body));
	case CHANNEL_SET_UP:
	case CHANNEL_START:
		return forward_config(channel, kind, body);
	case CHANNEL_STOP:
		forward_stop(channel, body);
		break;
	case CHANNEL_FLUSH:
	case CHANNEL_CLEAR:
		forward_list(channel, kind, body);
		break;
	case CHANNEL_SCRAPE:
		channel->scrapes_asked++;
		break;
	case CHANNEL_SYNCED:
		channel->syncs_owed -= channel->syncs_owed > 0;
		break;
	case CHANNEL_FINISH:
		ioctl(channel->program->link.fd, FIONREAD, &unread);
		channel->program->link.is_readable |= unread > 0;
		channel->finish_at = channel->program->link.bytes_received + (uint64_t)unread;
		channel->wants_finish = true;
		break;
	default:
		break;
	}
	return true;
}

void route_receive(struct relay_channel *channel)
{
	struct ipc_link *link = &channel->link;
	struct span frame;
	uint8_t kind;

	if (link->is_readable)
		link_receive(link);
	while (link_take_frame(link, &frame) && channel_take(&frame, &kind, sizeof(kind))) {
		channel->member->is_slow = false;
		if (!obey(channel, kind, frame)) {
			route_end(channel);
			return;
		}
	}
	if (link->has_ended)
		route_drop(channel);
}
