#include "producers/relay/members.h"

#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/resource.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "producers/relay/program.h"
#include "producers/relay/routes.h"

/* How long programs may have the loop before it looks for others that are ready. */
#define TURN_NS NS_PER_MS

static void drop_channels(struct relay_member *member)
{
	struct relay_program *program;

	for (struct relay_channel *channel = member->channels.first, *next; channel;
	     channel = next) {
		next = channel->in_member.next;
		route_drop(channel);
	}
	LIST_FOREACH(program, &member->relay->programs, in_all)
		program->members_told &= ~(UINT64_C(1) << member->index);
}

static void remove_member(struct relay_member *member)
{
	struct relay *relay = member->relay;

	drop_channels(member);
	LIST_REMOVE(&relay->members, member, in_relay);
	relay->members_present &= ~(UINT64_C(1) << member->index);
	if (relay->starter == member)
		relay->starter = NULL;
	/* The socket goes before the last member learns that it has left. */
	if (!relay->members_present && relay->emptied) {
		relay->emptied(relay);
		member_notify(member, (struct relay_notice){ NOTICE_LAST }, -1);
	}
	watch_cancel(&member->watch);
	close(member->fd);
	if (member->account)
		account_disconnect(member->account);
	free(member);
}

static void catch_up(struct relay_member *member)
{
	struct relay_program *program;

	if (member->has_missed)
		member->has_missed =
			!member_notify(member, (struct relay_notice){ NOTICE_MISSED }, -1);
	LIST_FOREACH(program, &member->relay->programs, in_all)
		route_open(member, program);
	if (!member->is_caught_up)
		member->is_caught_up =
			member_notify(member, (struct relay_notice){ NOTICE_CAUGHT_UP }, -1);
}

/* A member writes nothing here, so anything to read is its end. */
static void on_member_ready(void *context, uint32_t events)
{
	struct relay_member *member = context;
	struct error err;

	if (events & ~EPOLLOUT ||
	    watch_start(&member->watch, member->relay->loop, member->fd, EPOLLIN, &err) < 0) {
		remove_member(member);
		return;
	}
	member->awaits_room = false;
	catch_up(member);
}

struct relay_member *relay_add_member(struct relay *relay, int fd, bool takes_channels)
{
	struct relay_member *member = malloc(sizeof(*member));
	struct error err;

	if (!member) {
		close(fd);
		return NULL;
	}
	*member = (struct relay_member){
		.relay = relay,
		.index = (unsigned)__builtin_ctzll(~relay->members_present),
		.fd = fd,
		.watch = { .ready = on_member_ready, .context = member },
		.takes_channels = takes_channels,
	};
	relay->members_present |= UINT64_C(1) << member->index;
	LIST_PREPEND(&relay->members, member, in_relay);
	user_limits_init(&member->limits);
	member->account = account_connect(&member->limits, geteuid());
	if (!member->account || watch_start(&member->watch, relay->loop, fd, EPOLLIN, &err) < 0) {
		remove_member(member);
		return NULL;
	}
	catch_up(member);
	return member;
}

/* It is told at once if it can be, and else when it takes notices again. */
static void tell_of_miss(struct relay_member *member)
{
	member->has_missed = !member_notify(member, (struct relay_notice){ NOTICE_MISSED }, -1);
}

/* It began with its starter's priority, which must not hold back a more urgent recording. */
static void keep_up_with(pid_t member)
{
	int policy = sched_getscheduler(0);
	int niceness = getpriority(PRIO_PROCESS, (id_t)member);

	if ((policy == SCHED_IDLE || policy == SCHED_BATCH) && sched_getscheduler(member) != policy)
		pthread_setschedparam(pthread_self(), SCHED_OTHER, &(struct sched_param){ 0 });
	if (niceness < getpriority(PRIO_PROCESS, 0))
		setpriority(PRIO_PROCESS, 0, niceness);
}

static void end_program(struct relay_program *program)
{
	struct relay *relay = program->relay;
	enum relay_role role = program->role;
	struct relay_member *member;
	int fd = -1;

	if (role != ROLE_PROGRAM) {
		keep_up_with(program->peer.pid);
		link_send(&program->link);
		watch_cancel(&program->link.watch);
		fd = fd_take(&program->link.fd);
	}
	LIST_FOREACH(member, &relay->members, in_relay)
		if (member->takes_channels && program->sources.count &&
		    !(program->members_told >> member->index & 1))
			tell_of_miss(member);
	program_free(program);
	if (fd >= 0)
		relay_add_member(relay, fd, role == ROLE_RECORDING);
}

static void take_turn(void *context)
{
	struct relay *relay = context;
	uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + TURN_NS;
	struct relay_program *program;

	while ((program = relay->runnable.first) && clock_ns(CLOCK_MONOTONIC) < end_ns) {
		enum link_progress progress = program_work(program);

		LIST_REMOVE(&relay->runnable, program, in_runnable);
		program->is_runnable = progress == LINK_BUSY;
		if (progress == LINK_BUSY)
			LIST_APPEND(&relay->runnable, program, in_runnable);
		else if (progress == LINK_CLOSED)
			end_program(program);
	}
	if (program)
		relay_schedule(program);
}

void relay_init(struct relay *relay, struct loop *loop)
{
	*relay = (struct relay){
		.loop = loop,
		.turn = { .fire = take_turn, .context = relay },
	};
	user_limits_init(&relay->limits);
}

PRINTF_LIKE(2, 3) static void tell_members(struct relay *relay, const char *format, ...)
{
	struct relay_notice notice = { NOTICE_SHORTFALL };
	struct relay_member *member;
	va_list args;

	va_start(args, format);
	vsnprintf(notice.text, sizeof(notice.text), format, args);
	va_end(args);
	LIST_FOREACH(member, &relay->members, in_relay)
		if (member->takes_channels && !member_notify(member, notice, -1))
			member->has_missed = true;
}

void relay_accept(struct relay *relay, int accepted)
{
	AUTO_FD int fd = accepted;
	struct ucred peer;

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) < 0)
		return;

	struct account *account = account_connect(&relay->limits, peer.uid);
	if (!account)
		tell_members(
			relay,
			"some programs of user %u are not recorded: one user may have %u "
			"connections, and all together twice that; the limit follows ulimit -n",
			peer.uid, user_limits_connections_per_user(&relay->limits));
	else if (!program_new(relay, account, fd_take(&fd), peer))
		tell_members(relay, "some programs of user %u are not recorded: out of memory",
			     peer.uid);
}

void relay_release(struct relay *relay)
{
	relay->emptied = NULL;
	for (struct relay_member *member = relay->members.first, *next; member; member = next) {
		next = member->in_relay.next;
		remove_member(member);
	}
	for (struct relay_program *program = relay->programs.first, *next; program;
	     program = next) {
		next = program->in_all.next;
		program_free(program);
	}
	timer_cancel(&relay->turn);
}
