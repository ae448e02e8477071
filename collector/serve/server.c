#include "collector/serve/server.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "collector/commands/cli.h"
#include "collector/record/recorder.h"
#include "collector/serve/consumer.h"
#include "collector/serve/permissions.h"
#include "producers/listener.h"
#include "producers/membership.h"

#define SOCKET_VARIABLE "PERFETTO_CONSUMER_SOCK_NAME"
#define SOCKET_IN_RUN PRODUCER_SOCKET_RUN_DIRECTORY "/traced-consumer.sock"
#define SOCKET_IN_TMP "/tmp/perfetto-consumer"
#define SOCKET_ON_ANDROID ANDROID_SOCKET_DIRECTORY "/traced_consumer"
#define SYSTEMD_FIRST_FD 3

#define MOST_CLIENTS 48
#define MOST_CLIENTS_OF_USER 16 /* and of all users but root, twice that */
#define MOST_GROUPS 1024

struct client_process {
	pid_t pid;
	uid_t uid;
};

struct server {
	const struct server_options *options;
	struct loop *loop;
	struct socket_listener listener;
	bool is_abstract; /* so no mode keeps anyone out */
	struct relay_membership membership;
	int signal_fd;
	struct watch signals;
	bool is_ending, has_said_full;
	struct client_process clients[MOST_CLIENTS];
	size_t client_count;
	struct consumer *consumer; /* in a connection's own process */
};

static bool is_in_group(int fd, struct ucred peer, gid_t group)
{
	static gid_t groups[MOST_GROUPS];
	socklen_t size = sizeof(groups);

	if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
		size = 0;
	for (size_t i = 0; i < size / sizeof(*groups); i++)
		if (groups[i] == group)
			return true;
	return peer.gid == group;
}

static bool has_room_for(const struct server *server, uid_t uid)
{
	size_t own = 0;
	size_t limited = 0;

	for (size_t i = 0; i < server->client_count; i++) {
		own += server->clients[i].uid == uid;
		limited += !permissions_are_full(server->clients[i].uid);
	}
	return server->client_count < MOST_CLIENTS &&
	       (permissions_are_full(uid) ||
		(own < MOST_CLIENTS_OF_USER && limited < (size_t)2 * MOST_CLIENTS_OF_USER));
}

static bool admit(struct server *server, int fd, struct ucred peer)
{
	if (server->is_abstract && !permissions_are_full(peer.uid) &&
	    !is_in_group(fd, peer, server->options->group))
		return false;

	bool has_room = has_room_for(server, peer.uid);
	if (!has_room && !server->has_said_full)
		cli_say("warning: a client of user %u is turned away: there may be %d, and %d of "
			"one user",
			peer.uid, MOST_CLIENTS, MOST_CLIENTS_OF_USER);
	server->has_said_full = !has_room;
	return has_room;
}

static void on_own_signal(void *context, uint32_t events)
{
	struct server *server = context;
	struct signalfd_siginfo info;

	(void)events;
	while (read(server->signal_fd, &info, sizeof(info)) == sizeof(info))
		if (info.ssi_signo != SIGCHLD && info.ssi_signo != SIGUSR1)
			consumer_shut_down(server->consumer);
}

/* The service's descriptors are only closed: their places in its epoll set are the service's too.
 */
static int serve_connection(struct server *server, pid_t parent, int fd, uid_t uid)
{
	struct watch signals = { .ready = on_own_signal, .context = server };
	struct error err;

	close(server->listener.fd);
	if (server->membership.is_joined)
		close(server->membership.fd);
	loop_free(server->loop);
	if (prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 || getppid() != parent)
		return EXIT_FAILED;
	server->loop = loop_new(&err);
	server->consumer = server->loop ? consumer_new(server->loop, fd, uid, NULL, &err) : NULL;
	if (!server->consumer ||
	    watch_start(&signals, server->loop, server->signal_fd, EPOLLIN, &err) < 0)
		return cli_fail(&err);
	while (consumer_work(server->consumer))
		loop_turn(server->loop);
	consumer_free(server->consumer);
	watch_cancel(&signals);
	loop_free(server->loop);
	return EXIT_OK;
}

static void on_accepted(void *context, int accepted)
{
	struct server *server = context;
	AUTO_FD int fd = accepted;
	pid_t parent = getpid();
	struct ucred peer;

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) < 0 ||
	    !admit(server, fd, peer))
		return;

	pid_t pid = fork();
	if (pid == 0)
		exit(serve_connection(server, parent, fd, peer.uid));
	if (pid < 0)
		cli_say("warning: a client of user %u is turned away: %s", peer.uid,
			strerror(errno));
	else
		server->clients[server->client_count++] = (struct client_process){ pid, peer.uid };
}

static void reap(struct server *server)
{
	for (size_t i = server->client_count; i-- > 0;) {
		int status;

		if (waitpid(server->clients[i].pid, &status, WNOHANG) == 0)
			continue;
		if (WIFSIGNALED(status))
			cli_say("warning: the process of a client of user %u died: %s",
				server->clients[i].uid, strsignal(WTERMSIG(status)));
		server->clients[i] = server->clients[--server->client_count];
	}
}

static void on_signal(void *context, uint32_t events)
{
	struct server *server = context;
	struct signalfd_siginfo info;

	(void)events;
	while (read(server->signal_fd, &info, sizeof(info)) == sizeof(info)) {
		if (info.ssi_signo == SIGCHLD || info.ssi_signo == SIGUSR1)
			continue;
		server->is_ending = true;
		listener_close(&server->listener);
		for (size_t i = 0; i < server->client_count; i++)
			kill(server->clients[i].pid, SIGTERM);
	}
	reap(server);
}

/* The one that systemd or Android's init has made, or -1. */
static int inherited_socket(void)
{
	const char *android = getenv("ANDROID_SOCKET_traced_consumer");
	bool is_activated = strtol(getenv("LISTEN_PID") ?: "", NULL, 10) == getpid() &&
			    strtol(getenv("LISTEN_FDS") ?: "", NULL, 10) > 0;

	return is_activated ? SYSTEMD_FIRST_FD : android ? (int)strtol(android, NULL, 10) : -1;
}

static int adopt_socket(struct server *server, int fd, struct error *err)
{
	struct sockaddr_un address = { 0 };
	int type = 0;

	getsockname(fd, (struct sockaddr *)&address, &(socklen_t){ sizeof(address) });
	getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){ sizeof(type) });
	if (address.sun_family != AF_UNIX || type != SOCK_STREAM)
		return error_say(
			err, EINVAL,
			"descriptor %d, which it was to listen on, is no Unix stream socket", fd);
	if (fcntl(fd, F_SETFD, FD_CLOEXEC) < 0 || fcntl(fd, F_SETFL, O_NONBLOCK) < 0 ||
	    listen(fd, SOMAXCONN) < 0)
		return error_set(err, errno, "listen on descriptor %d", fd);
	server->is_abstract = !address.sun_path[0];
	return listener_open(&server->listener, server->loop, fd, NULL, err);
}

static const char *socket_name(void)
{
	const char *chosen = getenv(SOCKET_VARIABLE);

	if (chosen && *chosen)
		return chosen;
	if (sockets_are_androids())
		return SOCKET_ON_ANDROID;
	return access(PRODUCER_SOCKET_RUN_DIRECTORY, X_OK) == 0 ? SOCKET_IN_RUN : SOCKET_IN_TMP;
}

static int open_socket(struct server *server, struct error *err)
{
	const char *name = socket_name();
	int fd = inherited_socket();

	if (fd >= 0)
		return adopt_socket(server, fd, err);
	fd = listener_bind(name, server->options->mode, server->options->group, err);
	if (fd < 0)
		return fd;
	server->is_abstract = name[0] == '@';
	cli_say("listening on %s", name);
	return listener_open(&server->listener, server->loop, fd, name, err);
}

/* Perfetto's SDK is slow to find a new socket, so programs stay connected between recordings. */
static int hold_programs(struct server *server, struct error *err)
{
	const struct server_options *options = server->options;
	const char *name = server->membership.socket_name;

	if (membership_join(&server->membership, server->loop, err) < 0) {
		cli_say("warning: programs cannot connect: %s", err->text);
		return 0;
	}
	if (options->producer_group != (gid_t)-1 && name[0] != '@' &&
	    (lchown(name, (uid_t)-1, options->producer_group) < 0 ||
	     fchmodat(AT_FDCWD, name, options->producer_mode, AT_SYMLINK_NOFOLLOW) < 0))
		return error_set(err, errno, "set the permissions of %s", name);
	return 0;
}

int server_run(const struct server_options *options, struct readiness *readiness)
{
	static struct server server;
	struct error err;

	server = (struct server){
		.options = options,
		.listener = { on_accepted, &server },
		.membership.socket_name = producer_socket_path(),
		.signals = { on_signal, &server },
	};
	recorder_raise_file_limit();
	server.signal_fd = recorder_catch_signals(&err);
	server.loop = server.signal_fd < 0 ? NULL : loop_new(&err);
	if (!server.loop)
		return cli_fail(&err);

	int result = placement_apply_priority(&(struct placement){ 0 }, &err) ?: watch_start(&server.signals, server.loop, server.signal_fd, EPOLLIN, &err)
		?: open_socket(&server, &err)
		?: hold_programs(&server, &err);
	if (result == 0)
		readiness_ready(readiness);
	while (result == 0 && (!server.is_ending || server.client_count))
		loop_turn(server.loop);
	listener_close(&server.listener);
	membership_release(&server.membership);
	watch_cancel(&server.signals);
	loop_free(server.loop);
	close(server.signal_fd);
	return result < 0 ? cli_fail(&err) : EXIT_OK;
}
