/* Bytes on a Unix socket, with at most one descriptor beside them. Needs only libc. */
#pragma once

#include <string.h>
#include <sys/socket.h>

#include "base/cleanup.h"

union fd_control {
	struct cmsghdr header;
	char room[CMSG_SPACE(sizeof(int))];
};

/* As send(2), without SIGPIPE. An `fd` of -1 is none. */
static inline ssize_t socket_send(int socket_fd, const void *data, size_t size, int fd)
{
	union fd_control control = { .room = { 0 } };
	struct iovec bytes = { (void *)data, size };
	struct msghdr message = { .msg_iov = &bytes, .msg_iovlen = 1 };

	if (fd >= 0) {
		control.header.cmsg_len = CMSG_LEN(sizeof(fd));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}
	return sendmsg(socket_fd, &message, MSG_NOSIGNAL);
}

/* As recv(2). A descriptor that comes replaces *fd, or is dropped if `fd` is NULL. */
static inline ssize_t socket_receive(int socket_fd, void *data, size_t size, int flags, int *fd)
{
	union fd_control control;
	struct iovec room = { data, size };
	/* Exactly one descriptor's length, so that the kernel closes any more. */
	struct msghdr message = { .msg_iov = &room,
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = fd ? CMSG_LEN(sizeof(*fd)) : 0 };
	ssize_t received = recvmsg(socket_fd, &message, flags | MSG_CMSG_CLOEXEC);
	const struct cmsghdr *header = received < 0 ? NULL : CMSG_FIRSTHDR(&message);

	if (fd && header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS &&
	    header->cmsg_len == CMSG_LEN(sizeof(*fd))) {
		fd_cleanup(fd);
		memcpy(fd, CMSG_DATA(header), sizeof(*fd));
	}
	return received;
}
