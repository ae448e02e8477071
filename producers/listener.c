#include "producers/listener.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "protos/shared_memory.h"

#define ACCEPTS_PER_TURN 16
#define RESUME_MS 1000

static int new_socket(void)
{
	return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static int listen_on(int fd, const char *name)
{
	struct sockaddr_un address;
	socklen_t size = producer_socket_address(&address, name);

	if (!size)
		return -ENAMETOOLONG;
	if (bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, SOMAXCONN) < 0)
		return -errno;
	return 0;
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

static int put_in_place(const char *draft, const char *path)
{
	struct stat old;

	if (lstat(path, &old) == 0) {
		if (!S_ISSOCK(old.st_mode))
			return -ENOTSOCK;
		if (is_abandoned(path))
			remove_if_unchanged(path, &old);
	}
	if (link(draft, path) < 0)
		return errno == EEXIST ? -EADDRINUSE : -errno;
	return 0;
}

/*
 * Programs connect the moment the path appears, and another recorder would take a socket that is
 * not yet listening for a stale one. So it is made ready under another name.
 */
static int listen_on_path(struct socket_listener *listener, int fd)
{
	struct sockaddr_un draft;
	const char *slash = strrchr(listener->name, '/');
	int folder_length = slash ? slash + 1 - listener->name : 0;
	size_t length = snprintf(draft.sun_path, sizeof(draft.sun_path), "%.*s.%08x", folder_length,
				 listener->name, (unsigned)clock_boot_ns());

	if (MAX(length, strlen(listener->name)) >= sizeof(draft.sun_path))
		return -ENAMETOOLONG;

	int result = listen_on(fd, draft.sun_path);
	if (result < 0)
		return result;
	if (fchmodat(AT_FDCWD, draft.sun_path, 0666, AT_SYMLINK_NOFOLLOW) < 0 ||
	    lstat(draft.sun_path, &listener->file) < 0)
		result = -errno;
	else
		result = put_in_place(draft.sun_path, listener->name);
	unlink(draft.sun_path);
	return result;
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

int listener_open(struct socket_listener *listener, struct loop *loop, const char *name,
		  struct error *err)
{
	AUTO_FD int fd = new_socket();

	if (fd < 0)
		return explain(err, errno, name);
	listener->name = name;

	int result = name[0] == '@' ? listen_on(fd, name) : listen_on_path(listener, fd);
	if (result < 0)
		return explain(err, -result, name);
	listener->loop = loop;
	listener->fd = fd_take(&fd);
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
	if (listener->name[0] != '@')
		remove_if_unchanged(listener->name, &listener->file);
	close(listener->fd);
}
