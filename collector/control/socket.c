#include "collector/control/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/directory.h"
#include "base/map.h"
#include "base/private_dir.h"
#include "base/socket.h"

/* A directory is reached by way of its fd, which is short and already checked. */
static socklen_t make_address(struct sockaddr_un *address, int dir_fd, const char *name)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	if (*name != '@') {
		snprintf(address->sun_path, sizeof(address->sun_path), "/proc/self/fd/%d/%.64s",
			 dir_fd, name);
		return sizeof(*address);
	}
	snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1, "%.100s", name + 1);
	return offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address->sun_path + 1);
}

int control_bind(int socket_fd, int dir_fd, const char *name)
{
	struct sockaddr_un address;
	socklen_t size = make_address(&address, dir_fd, name);

	return bind(socket_fd, (struct sockaddr *)&address, size);
}

int control_send(int socket_fd, const ProtobufCMessage *message, int fd)
{
	uint8_t bytes[CONTROL_LARGEST_MESSAGE];

	if (protobuf_c_message_get_packed_size(message) > sizeof(bytes))
		return -EMSGSIZE;
	size_t size = protobuf_c_message_pack(message, bytes);
	return socket_send(socket_fd, bytes, size, fd) < 0 ? -errno : 0;
}

int control_receive(int socket_fd, const ProtobufCMessageDescriptor *type, void *message_pointer,
		    int *fd)
{
	uint8_t bytes[CONTROL_LARGEST_MESSAGE];
	ssize_t size = socket_receive(socket_fd, bytes, sizeof(bytes), MSG_TRUNC, fd);

	if (size < 0)
		return -errno;
	if (size == 0)
		return -ECONNRESET;

	ProtobufCMessage *message = (size_t)size > sizeof(bytes)
					    ? NULL
					    : protobuf_c_message_unpack(type, NULL, size, bytes);
	memcpy(message_pointer, &message, sizeof(void *));
	return message ? 0 : -EBADMSG;
}

int control_connect(int dir_fd, const char *name)
{
	struct sockaddr_un address;
	socklen_t size = make_address(&address, dir_fd, name);
	struct ucred peer;
	socklen_t peer_size = sizeof(peer);
	AUTO_FD int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 || connect(fd, (struct sockaddr *)&address, size) < 0)
		return -errno;
	if (*name == '@' && (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) < 0 ||
			     peer.uid != geteuid()))
		return -EPERM;
	return fd_take(&fd);
}

struct socket_survey {
	void (*visit)(void *context, const char *name);
	void *context;
};

static void try_socket(void *context, int dir_fd, const char *name)
{
	const struct socket_survey *survey = context;
	AUTO_FD int fd = control_connect(dir_fd, name);

	if (fd == -ECONNREFUSED)
		unlinkat(dir_fd, name, 0);
	else if (survey->visit)
		survey->visit(survey->context, name);
}

void control_survey(int dir_fd, void (*visit)(void *context, const char *name), void *context)
{
	if (dir_fd >= 0)
		directory_visit_sorted(dir_fd, ".", "[0-9]*-*" CONTROL_SUFFIX, try_socket,
				       &(struct socket_survey){ visit, context });
}

void control_survey_abstract(const char *pattern, void (*visit)(void *context, const char *name),
			     void *context)
{
	AUTO_FILE FILE *table =
		private_dir_is_named(PRIVATE_DIR_RUNTIME) ? NULL : fopen("/proc/net/unix", "re");
	struct map found = MAP_OF(char);
	char line[512];

	/* All are listed first: a visit adds sockets to the table, which may then repeat lines. */
	while (table && fgets(line, sizeof(line), table)) {
		char name[108];

		if (sscanf(line, "%*s %*s %*s %*s %*s %*s %*s %107s", name) == 1 &&
		    fnmatch(pattern, name, 0) == 0)
			map_put(&found, name, strlen(name), NULL);
	}
	MAP_FOR_EACH(char, entry, &found) {
		const char *name = (const char *)map_key(entry).data;
		AUTO_FD int fd = control_connect(-1, name);

		if (fd >= 0)
			visit(context, name);
	}
	map_clear(&found, NULL);
}
