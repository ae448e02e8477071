#include "collector/serve/detach.h"

#include <poll.h>

#include "base/cleanup.h"
#include "base/private_dir.h"
#include "base/socket.h"
#include "protos/waiting.h"

#define LONGEST_KEY 255
/* For a message that a process of our own sends as soon as it has connected. */
#define HANDOVER_WAIT_MS 1000
/* For a recording that is busy setting itself up. */
#define ANSWER_WAIT_MS 10000

static bool is_key(struct span key)
{
	return key.size && key.size <= LONGEST_KEY && !memchr(key.data, '\0', key.size);
}

/* By way of the directory's fd, which is short and already checked. */
static void name_socket(char *path, size_t size, int dir_fd, uid_t uid, struct span key)
{
	char text[LONGEST_KEY + 1];

	snprintf(text, sizeof(text), "%.*s", (int)key.size, (const char *)key.data);
	snprintf(path, size, "/proc/self/fd/%d/detached-%u-%" PRIx64, dir_fd, uid,
		 waiting_hash(0, text));
}

static bool is_readable(int fd, int timeout_ms)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, timeout_ms) > 0;
}

static void on_accepted(void *context, int accepted)
{
	struct detachment *detachment = context;
	AUTO_FD int caller = accepted;
	AUTO_FD int fd = -1;
	uint64_t request;

	if (detachment->is_taken || !is_readable(caller, HANDOVER_WAIT_MS) ||
	    socket_receive(caller, &request, sizeof(request), 0, &fd) != sizeof(request) ||
	    fd < 0 || socket_send(caller, "", 1, -1) < 0)
		return;
	detachment->is_taken = true;
	detachment->attached(detachment->context, fd_take(&fd), request);
}

int detachment_begin(struct detachment *detachment, struct loop *loop, uid_t uid, struct span key,
		     struct error *err)
{
	if (!is_key(key))
		return error_say(err, EINVAL, "a key is 1 to %d bytes of text", LONGEST_KEY);

	AUTO_FD int dir_fd = private_dir_open(PRIVATE_DIR_RUNTIME, err);
	AUTO_FREE char *text = strndup((const char *)key.data, key.size);
	if (dir_fd < 0 || !text)
		return dir_fd < 0 ? dir_fd : error_no_memory(err);
	name_socket(detachment->path, sizeof(detachment->path), dir_fd, uid, key);

	int fd = listener_bind(detachment->path, 0600, (gid_t)-1, err);
	if (fd < 0)
		return fd;
	detachment->key = TAKE(text);
	detachment->dir_fd = fd_take(&dir_fd);
	detachment->is_taken = false;
	detachment->listener = (struct socket_listener){ on_accepted, detachment };
	if (listener_open(&detachment->listener, loop, fd, detachment->path, err) == 0)
		return 0;
	detachment_end(detachment);
	return -err->code;
}

void detachment_end(struct detachment *detachment)
{
	if (!detachment->key)
		return;
	listener_close(&detachment->listener);
	close(detachment->dir_fd);
	free(TAKE(detachment->key));
}

bool detachment_attach(uid_t uid, struct span key, int fd, uint64_t request)
{
	struct error err;
	AUTO_FD int dir_fd = is_key(key) ? private_dir_open(PRIVATE_DIR_RUNTIME, &err) : -1;
	AUTO_FD int holder = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct sockaddr_un address;
	char path[64];

	if (dir_fd < 0)
		return false;
	name_socket(path, sizeof(path), dir_fd, uid, key);
	return connect(holder, (struct sockaddr *)&address,
		       producer_socket_address(&address, path)) == 0 &&
	       socket_send(holder, &request, sizeof(request), fd) > 0 &&
	       is_readable(holder, ANSWER_WAIT_MS) && recv(holder, &(char){ 0 }, 1, 0) == 1;
}
