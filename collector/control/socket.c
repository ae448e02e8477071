#include "collector/control/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/directory.h"
#include "base/socket.h"

struct sockaddr_un control_address(int dir_fd, const char *name)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%.64s", dir_fd,
		 name);
	return address;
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
	struct sockaddr_un address = control_address(dir_fd, name);
	AUTO_FD int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return -errno;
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
	directory_visit_sorted(dir_fd, ".", "[0-9]*-*" CONTROL_SUFFIX, try_socket,
			       &(struct socket_survey){ visit, context });
}
