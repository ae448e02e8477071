#include "producers/membership.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/socket.h"
#include "producers/caller.h"
#include "producers/listener.h"

#define JOIN_ATTEMPTS 5
#define RETRY_MS 1000
#define EXIT_CHECKS 1000
#define EXIT_CHECK_US 200
#define NOTICES_PER_TURN 16

/* Returns a blocking socket or -errno. EADDRINUSE: whatever listens there is no relay for us. */
static int call_relay(const char *socket_name, const char *service)
{
	AUTO_FD int fd = caller_connect(socket_name);
	struct ucred peer;
	uint8_t room[128];
	struct span reply;

	if (fd < 0)
		return fd;
	/* Programs' data goes through it, and it says which user each of them is. */
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) < 0 ||
	    peer.uid != geteuid())
		return -EADDRINUSE;

	int result = caller_bind(fd, service, room, sizeof(room), &reply);
	return result == 0 ? fd_take(&fd) : result == -ECONNRESET ? result : -EADDRINUSE;
}

static const char *service_of(const struct relay_membership *membership)
{
	return membership->notice ? RELAY_SERVICE_JOIN : RELAY_SERVICE_HOLD;
}

/* Returns 0 or an errno value. Its own session keeps it from signals meant for one recording. */
static int spawn_relay(struct relay_membership *membership, int member_fd, int listener_fd)
{
	char *argv[] = { RELAY_PROGRAM, (char *)membership->socket_name,
			 (char *)service_of(membership), NULL };
	/* Above both of the numbers that they are to get. */
	AUTO_FD int member = fcntl(member_fd, F_DUPFD_CLOEXEC, RELAY_LISTENER_FD + 1);
	AUTO_FD int listener = fcntl(listener_fd, F_DUPFD_CLOEXEC, RELAY_LISTENER_FD + 1);
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;

	posix_spawn_file_actions_init(&files);
	posix_spawnattr_init(&attributes);

	int code = member < 0 || listener < 0 ? EMFILE : 0;
	code = code ?: posix_spawn_file_actions_adddup2(&files, member, RELAY_MEMBER_FD);
	code = code ?: posix_spawn_file_actions_adddup2(&files, listener, RELAY_LISTENER_FD);
	code = code ?: posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
	code = code
		       ?: posix_spawn(&membership->relay_pid, "/proc/self/exe", &files, &attributes,
				      argv, environ);
	posix_spawn_file_actions_destroy(&files);
	posix_spawnattr_destroy(&attributes);
	return code;
}

/* The relay is not waited for here: its NOTICE_CAUGHT_UP says that it runs. */
static int start_relay(struct relay_membership *membership, struct error *err)
{
	const char *name = membership->socket_name;
	AUTO_FD int listener = listener_bind(name, 0666, (gid_t)-1, err);
	int pair[2] = { -1, -1 };

	if (listener < 0)
		return listener;

	int code = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0
			   ? errno
			   : spawn_relay(membership, pair[1], listener);
	fd_cleanup(&pair[1]);
	if (code == 0) {
		caller_limit_waits(pair[0]);
		return pair[0];
	}
	fd_cleanup(&pair[0]);
	if (name[0] != '@')
		unlink(name);
	membership->relay_pid = 0;
	return error_set(err, code, "start /proc/self/exe to listen on %s", name);
}

static void disconnect(struct relay_membership *membership)
{
	watch_cancel(&membership->watch);
	if (membership->is_joined)
		close(membership->fd);
	membership->is_joined = false;
	for (int i = 0; membership->relay_pid && membership->relay_ends && i < EXIT_CHECKS &&
			waitpid(membership->relay_pid, NULL, WNOHANG) == 0;
	     i++)
		usleep(EXIT_CHECK_US);
	membership->relay_pid = 0;
}

/* False: there is none now, or the relay has hung up and `is_joined` is false. */
static bool take_notice(struct relay_membership *membership, int flags)
{
	struct relay_notice notice;
	AUTO_FD int fd = -1;
	ssize_t size = socket_receive(membership->fd, &notice, sizeof(notice), flags, &fd);

	if (size < 0 && errno == EAGAIN)
		return false;
	if (size != sizeof(notice)) {
		membership->relay_ends |= !membership->has_left;
		disconnect(membership);
		return false;
	}
	membership->is_caught_up |= notice.kind == NOTICE_CAUGHT_UP;
	membership->relay_ends |= notice.kind == NOTICE_LAST;
	if (membership->notice && !membership->has_left)
		membership->notice(membership->context, &notice, &fd);
	return true;
}

static void rejoin(void *context)
{
	struct relay_membership *membership = context;
	struct error err;

	if (membership_join(membership, membership->loop, &err) == 0)
		return;
	if (membership->failed)
		membership->failed(membership->context, &err);
	timer_after(&membership->retry, membership->loop, RETRY_MS);
}

static void on_readable(void *context, uint32_t events)
{
	struct relay_membership *membership = context;
	/* One that ends before it has said anything may be unable to start. */
	uint64_t pause_ms = membership->has_heard ? 0 : RETRY_MS;

	(void)events;
	for (int i = 0; i < NOTICES_PER_TURN && take_notice(membership, MSG_DONTWAIT); i++)
		membership->has_heard = true;
	if (membership->is_joined || membership->has_left)
		return;
	if (pause_ms && membership->failed)
		membership->failed(membership->context,
				   &(struct error){ ECHILD, RELAY_PROGRAM " ended as it started" });
	timer_after(&membership->retry, membership->loop, pause_ms);
}

int membership_join(struct relay_membership *membership, struct loop *loop, struct error *err)
{
	int fd = -1;

	/* A relay may end between our finding its socket and its answer. */
	for (int attempt = 0; fd < 0 && attempt < JOIN_ATTEMPTS; attempt++) {
		fd = start_relay(membership, err);
		if (fd != -EADDRINUSE)
			break;
		fd = call_relay(membership->socket_name, service_of(membership));
		if (fd != -ECONNRESET && fd != -ECONNREFUSED && fd != -ENOENT)
			break;
	}
	if (fd < 0)
		return -err->code;
	membership->loop = loop;
	membership->fd = fd;
	membership->is_joined = true;
	membership->relay_ends = membership->has_heard = membership->is_caught_up = false;
	membership->watch = (struct watch){ .ready = on_readable, .context = membership };
	membership->retry = (struct timer){ .fire = rejoin, .context = membership };
	return watch_start(&membership->watch, loop, fd, EPOLLIN, err);
}

void membership_leave(struct relay_membership *membership)
{
	timer_cancel(&membership->retry);
	membership->has_left = true;
	if (membership->is_joined)
		shutdown(membership->fd, SHUT_WR);
}

void membership_release(struct relay_membership *membership)
{
	membership_leave(membership);
	while (membership->is_joined && take_notice(membership, 0))
		continue;
	disconnect(membership);
}

void membership_list(const char *socket_name, void (*visit)(void *context, struct span state),
		     void *context)
{
	AUTO_FD int fd = call_relay(socket_name, RELAY_SERVICE_LIST);
	AUTO_FREE uint8_t *room = malloc(LINK_LARGEST_FRAME);
	struct span state;

	while (fd >= 0 && room && caller_receive(fd, room, LINK_LARGEST_FRAME, &state) == 0 &&
	       state.size)
		visit(context, state);
}
