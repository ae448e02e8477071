#include "producers/link.h"

#include <sys/socket.h>

#include "base/cleanup.h"
#include "protos/shared_memory.h"

#define READ_SIZE (4 * KIB)
#define MOST_UNSENT (4 * MIB)

union fd_message {
	struct cmsghdr header;
	char room[CMSG_SPACE(sizeof(int))];
};

int link_open(struct link *link, struct loop *loop, int fd, struct error *err)
{
	link->fd = fd;
	link->received_fd = -1;
	link->outgoing_fd = -1;
	link->accepts_fd = true;
	return watch_start(&link->watch, loop, fd, EPOLLIN, err);
}

void link_ready(struct link *link, uint32_t events)
{
	link->is_readable |= (events & ~EPOLLOUT) != 0;
	if (events & EPOLLOUT)
		link_send(link);
}

void link_close(struct link *link)
{
	watch_cancel(&link->watch);
	fd_cleanup(&link->fd);
	fd_cleanup(&link->received_fd);
	fd_cleanup(&link->outgoing_fd);
	stash_clear(&link->input, link->account);
	stash_clear(&link->output, link->account);
}

static void cut_off(struct link *link)
{
	link->is_broken = true;
	link->has_ended = true;
	link->is_mute = true;
	link->input_taken = link->input.size;
}

static void keep_first_fd(struct link *link, struct msghdr *message)
{
	const struct cmsghdr *header = CMSG_FIRSTHDR(message);

	if (!header || header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS ||
	    header->cmsg_len != CMSG_LEN(sizeof(int)))
		return;
	memcpy(&link->received_fd, CMSG_DATA(header), sizeof(int));
	link->accepts_fd = false;
}

void link_receive(struct link *link)
{
	struct stash *input = &link->input;
	union fd_message control;

	stash_drop_front(input, link->input_taken);
	link->input_taken = 0;
	if (!stash_reserve(input, link->account, READ_SIZE)) {
		cut_off(link);
		return;
	}

	struct iovec room = { input->data + input->size, input->capacity - input->size };
	struct msghdr message = { .msg_iov = &room, .msg_iovlen = 1 };
	if (link->accepts_fd) {
		/* Room for exactly one: the kernel discards any others. */
		message.msg_control = &control;
		message.msg_controllen = CMSG_LEN(sizeof(int));
	}

	ssize_t size = recvmsg(link->fd, &message, MSG_CMSG_CLOEXEC);
	link->is_readable = size == (ssize_t)room.iov_len;
	link->has_ended = size == 0 || (size < 0 && errno != EAGAIN);
	if (size <= 0)
		return;
	input->size += size;
	keep_first_fd(link, &message);
}

bool link_take_frame(struct link *link, struct span *frame)
{
	size_t left = link->input.size - link->input_taken;
	uint32_t size;

	if (left < IPC_FRAME_HEADER_SIZE)
		return false;

	const uint8_t *start = link->input.data + link->input_taken;
	memcpy(&size, start, sizeof(size));
	if (size > IPC_FRAME_LIMIT - IPC_FRAME_HEADER_SIZE) {
		cut_off(link);
		return false;
	}
	if (size > left - IPC_FRAME_HEADER_SIZE)
		return false;
	*frame = span_of(start + IPC_FRAME_HEADER_SIZE, size);
	link->input_taken += IPC_FRAME_HEADER_SIZE + size;
	return true;
}

void link_end_input(struct link *link)
{
	shutdown(link->fd, SHUT_RD);
}

void link_queue(struct link *link, struct span head, struct span tail)
{
	uint32_t size = head.size + tail.size;

	if (link->is_mute)
		return;
	if (link->output.size > MOST_UNSENT ||
	    !stash_reserve(&link->output, link->account, sizeof(size) + size)) {
		cut_off(link);
		return;
	}
	stash_append(&link->output, link->account, span_of(&size, sizeof(size)));
	stash_append(&link->output, link->account, head);
	stash_append(&link->output, link->account, tail);
}

void link_queue_fd(struct link *link, int fd)
{
	link->outgoing_fd = fd;
	link->outgoing_fd_at = link->output.size;
}

static ssize_t send_some(struct link *link)
{
	bool has_fd = link->outgoing_fd >= 0;
	struct iovec bytes = { link->output.data, link->output.size };
	struct msghdr message = { .msg_iov = &bytes, .msg_iovlen = 1 };
	union fd_message control = { .room = { 0 } };

	if (has_fd && link->outgoing_fd_at) {
		bytes.iov_len = link->outgoing_fd_at;
	} else if (has_fd) {
		control.header.cmsg_len = CMSG_LEN(sizeof(int));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), &link->outgoing_fd, sizeof(int));
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}

	ssize_t sent = sendmsg(link->fd, &message, MSG_NOSIGNAL);
	if (sent > 0 && message.msg_control)
		fd_cleanup(&link->outgoing_fd);
	else if (sent > 0 && has_fd)
		link->outgoing_fd_at -= sent;
	return sent;
}

void link_send(struct link *link)
{
	struct error err;

	while (link->output.size && !link->is_mute) {
		ssize_t sent = send_some(link);

		if (sent > 0) {
			stash_drop_front(&link->output, sent);
		} else if (errno == EAGAIN) {
			break;
		} else { /* The peer has gone, but its last words are still to be read. */
			link->is_mute = true;
			link_end_input(link);
		}
	}

	bool awaits_room = link->output.size && !link->is_mute;
	if (awaits_room != link->awaits_room &&
	    watch_start(&link->watch, link->watch.loop, link->fd,
			EPOLLIN | (awaits_room ? EPOLLOUT : 0), &err) == 0)
		link->awaits_room = awaits_room;
}
