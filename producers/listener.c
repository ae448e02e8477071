#include "producers/listener.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "protos/waiting.h"

#define ACCEPTS_PER_TURN 16
#define RESUME_MS 1000
#define LOCK_ATTEMPTS 200
#define LOCK_PAUSE_US 1000

static int new_socket(void)
{
	return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static bool is_abandoned(const char *path)
{
	AUTO_FD int fd = new_socket();
	struct sockaddr_un address;
	socklen_t size = producer_socket_address(&address, path);

	return fd >= 0 && size && connect(fd, (struct sockaddr *)&address, size) < 0 &&
	       errno == ECONNREFUSED;
}

static void remove_if_unchanged(const char *path, const struct stat *known)
{
	struct stat now;

	if (lstat(path, &now) == 0 && now.st_dev == known->st_dev && now.st_ino == known->st_ino)
		unlink(path);
}

/*
 * Between bind() and listen() a socket looks abandoned, so recorders that start together take
 * turns. Anyone can hold the abstract name that says whose turn it is, so the wait is short.
 */
static int take_turn(const char *path)
{
	struct sockaddr_un address;
	char name[64];
	int fd = new_socket();

	snprintf(name, sizeof(name), "@tracetap-binding-%" PRIx64, waiting_keys_of(path).directory);

	socklen_t size = producer_socket_address(&address, name);
	for (int i = 0; i < LOCK_ATTEMPTS && bind(fd, (struct sockaddr *)&address, size) < 0 &&
			errno == EADDRINUSE;
	     i++)
		usleep(LOCK_PAUSE_US);
	return fd;
}

/* Bound under its own name, by which systemd-tmpfiles tells that it is in use. */
static int listen_on(int fd, const char *name, mode_t mode, gid_t group)
{
	struct sockaddr_un address;
	socklen_t size = producer_socket_address(&address, name);
	bool is_path = name[0] != '@';
	struct stat old;

	if (!size)
		return -ENAMETOOLONG;

	AUTO_FD int turn = take_turn(name);
	if (is_path && lstat(name, &old) == 0) {
		if (!S_ISSOCK(old.st_mode))
			return -ENOTSOCK;
		if (is_abandoned(name))
			remove_if_unchanged(name, &old);
	}
	if (bind(fd, (struct sockaddr *)&address, size) < 0)
		return -errno;
	if ((!is_path || ((group == (gid_t)-1 || lchown(name, (uid_t)-1, group) == 0) &&
			  fchmodat(AT_FDCWD, name, mode, AT_SYMLINK_NOFOLLOW) == 0)) &&
	    listen(fd, SOMAXCONN) == 0)
		return 0;

	int code = errno;
	if (is_path)
		unlink(name);
	return -code;
}

static void resume(void *context)
{
	struct socket_listener *listener = context;
	struct error err;

	if (watch_start(&listener->watch, listener->loop, listener->fd, EPOLLIN, &err) < 0)
		timer_after(&listener->resume, listener->loop, RESUME_MS);
}

static void accept_some(void *context, uint32_t events)
{
	struct socket_listener *listener = context;

	(void)events;
	for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
		int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

		if (fd >= 0) {
			listener->accepted(listener->context, fd);
			continue;
		}
		/* Short of descriptors or memory, the socket stays ready: do not spin on it. */
		if (errno != EAGAIN && errno != ECONNABORTED) {
			watch_cancel(&listener->watch);
			timer_after(&listener->resume, listener->loop, RESUME_MS);
		}
		return;
	}
}

static int explain(struct error *err, int code, const char *name)
{
	if (code == EADDRINUSE)
		return error_say(err, code, "another tracing service is using %s", name);
	if (code == ENOTSOCK)
		return error_say(err, code, "%s exists and is not a socket", name);
	return error_set(err, code, "listen on %s", name);
}

int listener_bind(const char *name, mode_t mode, gid_t group, struct error *err)
{
	AUTO_FD int fd = new_socket();
	int result = fd < 0 ? -errno : listen_on(fd, name, mode, group);

	return result < 0 ? explain(err, -result, name) : fd_take(&fd);
}

int listener_open(struct socket_listener *listener, struct loop *loop, int fd, const char *name,
		  struct error *err)
{
	listener->name = name && name[0] != '@' && lstat(name, &listener->file) == 0 ? name : NULL;
	listener->loop = loop;
	listener->fd = fd;
	listener->watch = (struct watch){ .ready = accept_some, .context = listener };
	listener->resume = (struct timer){ .fire = resume, .context = listener };
	return watch_start(&listener->watch, loop, listener->fd, EPOLLIN, err);
}

void listener_close(struct socket_listener *listener)
{
	if (!TAKE(listener->loop))
		return;
	watch_cancel(&listener->watch);
	timer_cancel(&listener->resume);
	if (listener->name)
		remove_if_unchanged(listener->name, &listener->file);
	close(listener->fd);
}
