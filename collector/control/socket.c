#include "collector/control/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdalign.h>
#include <string.h>

#include "base/cleanup.h"

struct fd_space {
	alignas(struct cmsghdr) char bytes[CMSG_SPACE(sizeof(int))];
};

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
	struct fd_space space = { 0 };
	struct iovec part = { .iov_base = bytes };
	struct msghdr header = { .msg_iov = &part, .msg_iovlen = 1 };

	if (protobuf_c_message_get_packed_size(message) > sizeof(bytes))
		return -EMSGSIZE;
	part.iov_len = protobuf_c_message_pack(message, bytes);
	if (fd >= 0) {
		header.msg_control = &space;
		header.msg_controllen = sizeof(space);
		struct cmsghdr *rights = CMSG_FIRSTHDR(&header);
		*rights = (struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof(fd)),
					    .cmsg_level = SOL_SOCKET,
					    .cmsg_type = SCM_RIGHTS };
		memcpy(CMSG_DATA(rights), &fd, sizeof(fd));
	}
	return sendmsg(socket_fd, &header, MSG_NOSIGNAL) < 0 ? -errno : 0;
}

int control_receive(int socket_fd, const ProtobufCMessageDescriptor *type, void *message_pointer,
		    int *fd)
{
	uint8_t bytes[CONTROL_LARGEST_MESSAGE];
	struct fd_space space;
	struct iovec part = { .iov_base = bytes, .iov_len = sizeof(bytes) };
	/* Exactly one fd's length, so that the kernel closes any more. */
	struct msghdr header = { .msg_iov = &part,
				 .msg_iovlen = 1,
				 .msg_control = &space,
				 .msg_controllen = fd ? CMSG_LEN(sizeof(int)) : 0 };
	ssize_t size = recvmsg(socket_fd, &header, MSG_CMSG_CLOEXEC);

	if (size < 0)
		return -errno;
	struct cmsghdr *rights = CMSG_FIRSTHDR(&header);
	if (fd && rights && rights->cmsg_type == SCM_RIGHTS)
		memcpy(fd, CMSG_DATA(rights), sizeof(*fd));
	if (size == 0)
		return -ECONNRESET;

	ProtobufCMessage *message = header.msg_flags & MSG_TRUNC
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

void control_survey(int dir_fd, void (*visit)(void *context, const char *name), void *context)
{
	struct dirent **entries = NULL;
	int count = scandirat(dir_fd, ".", &entries, NULL, versionsort);

	for (int i = 0; i < count; i++) {
		AUTO_FREE struct dirent *entry = entries[i];

		if (fnmatch("[0-9]*-*" CONTROL_SUFFIX, entry->d_name, 0) != 0)
			continue;
		AUTO_FD int fd = control_connect(dir_fd, entry->d_name);
		if (fd == -ECONNREFUSED)
			unlinkat(dir_fd, entry->d_name, 0);
		else if (visit)
			visit(context, entry->d_name);
	}
	free(entries);
}
