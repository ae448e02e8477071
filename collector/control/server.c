#include "collector/control/server.h"

#include <fcntl.h>
#include <libdeflate.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/private_dir.h"

#define MOST_CALLS 64
#define NAMES_FILE "names.lock"

struct control_call {
	struct control_server *server;
	struct watch watch; /* for the request, and then perhaps for a hangup */
	void (*gone)(void *room);
	int fd;
	struct control_call *older;
	void *room[CONTROL_CALL_ROOM / sizeof(void *)];
};

struct control_server {
	struct loop *loop;
	control_handler handler;
	void *context;
	int dir_fd, listen_fd, names_fd;
	struct watch name_sockets[2]; /* in place of locks, if the socket is abstract */
	unsigned name_socket_count;
	char socket_name[64];
	struct watch watch;
	struct timer retry;
	struct control_call *calls;
	unsigned call_count;
};

static void end_call(struct control_call *call)
{
	struct control_call **link = &call->server->calls;

	while (*link != call)
		link = &(*link)->older;
	*link = call->older;
	call->server->call_count--;
	watch_cancel(&call->watch);
	close(call->fd);
	free(call);
}

void control_reply(struct control_call *call, const ControlReply *reply)
{
	control_send(call->fd, &reply->base, -1);
	end_call(call);
}

void *control_call_room(struct control_call *call)
{
	return call->room;
}

static void on_hangup(void *context, uint32_t events)
{
	struct control_call *call = context;

	(void)events;
	watch_cancel(&call->watch);
	call->gone(call->room);
}

void control_call_on_hangup(struct control_call *call, void (*gone)(void *room))
{
	struct error ignored; /* the call then runs to its end */

	call->gone = gone;
	call->watch.ready = on_hangup;
	watch_start(&call->watch, call->server->loop, call->fd, EPOLLHUP, &ignored);
}

static void on_request(void *context, uint32_t events)
{
	struct control_call *call = context;
	ControlRequest *request = NULL;
	AUTO_FD int fd = -1;

	(void)events;
	if (control_receive(call->fd, &control_request__descriptor, &request, &fd) < 0) {
		end_call(call);
		return;
	}
	watch_cancel(&call->watch);
	call->server->handler(call->server->context, call, request, &fd);
	control_request__free_unpacked(request, NULL);
}

/* The client that has been silent longest gives way. */
static bool make_room(struct control_server *server)
{
	struct control_call *silent = NULL;

	if (server->call_count < MOST_CALLS)
		return true;
	for (struct control_call *call = server->calls; call; call = call->older)
		if (call->watch.loop && !call->gone)
			silent = call;
	if (silent)
		end_call(silent);
	return silent;
}

static bool is_trusted(int fd)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
	       (peer.uid == 0 || peer.uid == geteuid());
}

static void on_connection(void *context, uint32_t events)
{
	struct control_server *server = context;
	AUTO_FD int fd = accept4(server->listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct error err;

	(void)events;
	/* Out of fds or memory, the socket stays readable, and watching it would spin. */
	if (fd < 0 && errno != EAGAIN) {
		watch_cancel(&server->watch);
		timer_after(&server->retry, server->loop, 100);
	}
	if (fd < 0 || !is_trusted(fd) || !make_room(server))
		return;

	AUTO_FREE struct control_call *call = calloc(1, sizeof(*call));
	if (!call)
		return;
	call->watch = (struct watch){ .ready = on_request, .context = call };
	if (watch_start(&call->watch, server->loop, fd, EPOLLIN, &err) < 0)
		return;
	call->server = server;
	call->fd = fd_take(&fd);
	call->older = server->calls;
	server->calls = TAKE(call);
	server->call_count++;
}

static void listen_again(void *context)
{
	struct control_server *server = context;
	struct error err;

	if (watch_start(&server->watch, server->loop, server->listen_fd, EPOLLIN, &err) < 0)
		timer_after(&server->retry, server->loop, 100);
}

static int listen_at(int *fd, int dir_fd, const char *name)
{
	*fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (*fd < 0 || fchmod(*fd, 0600) < 0 || control_bind(*fd, dir_fd, name) < 0)
		return -1;
	return listen(*fd, SOMAXCONN);
}

/* Not the pid alone: recordings in other pid namespaces may share the directory. */
static void make_id(char *id, size_t size)
{
	uint64_t unforeseeable = clock_boot_ns();

	if (getrandom(&unforeseeable, sizeof(unforeseeable), GRND_NONBLOCK) < 0)
		unforeseeable = clock_boot_ns();
	snprintf(id, size, "%d-%llx", getpid(), (unsigned long long)unforeseeable);
}

static int start_listening(struct control_server *server, struct error *err)
{
	char id[32];

	make_id(id, sizeof(id));
	snprintf(server->socket_name, sizeof(server->socket_name), "%s" CONTROL_SUFFIX, id);
	/* It gets its name once it listens, for a socket that refuses is taken for a leftover. */
	if (server->dir_fd >= 0 && listen_at(&server->listen_fd, server->dir_fd, id) == 0 &&
	    renameat(server->dir_fd, id, server->dir_fd, server->socket_name) == 0)
		return 0;
	if (server->dir_fd >= 0)
		error_set(err, errno, "listen in %s", private_dir_path(PRIVATE_DIR_RUNTIME));
	fd_cleanup(&server->listen_fd);
	if (private_dir_is_named(PRIVATE_DIR_RUNTIME))
		return -err->code;
	snprintf(server->socket_name, sizeof(server->socket_name),
		 CONTROL_ABSTRACT "%s" CONTROL_SUFFIX, id);
	return listen_at(&server->listen_fd, -1, server->socket_name) < 0 ? -err->code : 0;
}

struct control_server *control_server_new(struct loop *loop, control_handler handler, void *context,
					  struct error *err)
{
	struct control_server *server = malloc(sizeof(*server));

	if (!server) {
		error_no_memory(err);
		return NULL;
	}
	*server = (struct control_server){
		.loop = loop,
		.handler = handler,
		.context = context,
		.dir_fd = private_dir_open(PRIVATE_DIR_RUNTIME, err),
		.listen_fd = -1,
		.names_fd = -1,
		.watch = { .ready = on_connection, .context = server },
		.retry = { .fire = listen_again, .context = server },
	};
	control_survey(server->dir_fd, NULL, NULL);
	if (start_listening(server, err) < 0 ||
	    watch_start(&server->watch, loop, server->listen_fd, EPOLLIN, err) < 0) {
		control_server_free(server);
		return NULL;
	}
	return server;
}

static bool is_abstract(const struct control_server *server)
{
	return server->socket_name[0] == '@';
}

/* A name is a lock on one byte of a shared file: it leaves nothing behind, even after kill -9. */
static int lock_name(struct control_server *server, uint64_t hash)
{
	struct flock byte = { .l_type = F_WRLCK, .l_start = (off_t)hash, .l_len = 1 };
	int mode = is_abstract(server) ? O_RDONLY : O_RDWR | O_CREAT;

	if (server->names_fd < 0)
		server->names_fd =
			openat(server->dir_fd, NAMES_FILE, mode | O_NOFOLLOW | O_CLOEXEC, 0600);
	/* Others may be able to write where this process cannot. */
	if (is_abstract(server))
		return fcntl(server->names_fd, F_OFD_GETLK, &byte) == 0 && byte.l_type != F_UNLCK
			       ? -EAGAIN
			       : 0;
	return server->names_fd >= 0 && fcntl(server->names_fd, F_OFD_SETLK, &byte) == 0 ? 0
											 : -errno;
}

static void turn_away(void *context, uint32_t events)
{
	AUTO_FD int fd = accept4(((struct watch *)context)->fd, NULL, NULL, SOCK_CLOEXEC);

	(void)events;
}

static int bind_name(struct control_server *server, const char *prefix)
{
	AUTO_FD int fd = -1;
	struct error err;
	char name[96];

	if (server->name_socket_count == ARRAY_SIZE(server->name_sockets))
		return -ENOSPC;

	struct watch *watch = &server->name_sockets[server->name_socket_count];
	size_t size = snprintf(name, sizeof(name), "%s", prefix);
	make_id(name + size, sizeof(name) - size);
	if (listen_at(&fd, -1, name) < 0)
		return -errno;
	*watch = (struct watch){ .ready = turn_away, .context = watch };
	if (watch_start(watch, server->loop, fd, EPOLLIN, &err) < 0)
		return -err.code;
	fd_take(&fd);
	server->name_socket_count++;
	return 0;
}

static void count_socket(void *context, const char *name)
{
	(void)name;
	++*(unsigned *)context;
}

/* Each claims first and looks afterwards, so that of two that start together one sees the other. */
int control_server_claim(struct control_server *server, const char *kind, const char *name,
			 struct error *err)
{
	uint64_t high =
		libdeflate_crc32(libdeflate_crc32(0, kind, strlen(kind)), name, strlen(name));
	uint64_t hash = high << 30 ^ libdeflate_adler32(1, name, strlen(name));
	unsigned holders = 0;
	char prefix[48];
	char pattern[sizeof(prefix) + 1];

	snprintf(prefix, sizeof(prefix), CONTROL_ABSTRACT "name/%llx/", (unsigned long long)hash);
	snprintf(pattern, sizeof(pattern), "%s*", prefix);
	int result =
		(is_abstract(server) ? bind_name(server, prefix) : 0) ?: lock_name(server, hash);
	control_survey_abstract(pattern, count_socket, &holders);
	if (result == -EAGAIN || holders > is_abstract(server))
		return error_say(
			err, EEXIST,
			"a recording with the %s '%s' is already running; see 'tracetap list'",
			kind, name);
	return result < 0 ? error_set(err, -result, "reserve the %s '%s'", kind, name) : 0;
}

void control_server_withdraw(struct control_server *server)
{
	watch_cancel(&server->watch);
	timer_cancel(&server->retry);
	while (server->name_socket_count) {
		struct watch *watch = &server->name_sockets[--server->name_socket_count];

		watch_cancel(watch);
		close(watch->fd);
	}
	if (server->listen_fd >= 0 && !is_abstract(server))
		unlinkat(server->dir_fd, server->socket_name, 0);
	fd_cleanup(&server->listen_fd);
	fd_cleanup(&server->names_fd);
	fd_cleanup(&server->dir_fd);
}

void control_server_free(struct control_server *server)
{
	if (!server)
		return;
	control_server_withdraw(server);
	while (server->calls)
		end_call(server->calls);
	free(server);
}
