#include "producers/link.h"

#include "base/cleanup.h"
#include "base/socket.h"
#include "protos/shared_memory.h"

#define READ_SIZE (4 * KIB)
#define MOST_UNSENT (4 * MIB)

int link_open(struct ipc_link *link, struct loop *loop, int fd, struct error *err)
{
	link->fd = fd;
	link->received_fd = -1;
	link->outgoing_fd = -1;
	link->accepts_fd = true;
	return watch_start(&link->watch, loop, fd, EPOLLIN, err);
}

void link_ready(struct ipc_link *link, uint32_t events)
{
	link->is_readable |= (events & ~EPOLLOUT) != 0;
	if (events & EPOLLOUT)
		link_send(link);
}

void link_close(struct ipc_link *link)
{
	watch_cancel(&link->watch);
	fd_cleanup(&link->fd);
	fd_cleanup(&link->received_fd);
	fd_cleanup(&link->outgoing_fd);
	user_bytes_clear(&link->input, link->account);
	user_bytes_clear(&link->output, link->account);
}

static void cut_off(struct ipc_link *link)
{
	link->is_broken = true;
	link->has_ended = true;
	link->is_mute = true;
	link->input_taken = link->input.size;
}

void link_receive(struct ipc_link *link)
{
	struct user_bytes *input = &link->input;

	user_bytes_drop_front(input, link->input_taken);
	link->input_taken = 0;
	if (!user_bytes_reserve(input, link->account, READ_SIZE)) {
		cut_off(link);
		return;
	}

	size_t room = input->capacity - input->size;
	ssize_t size = socket_receive(link->fd, input->data + input->size, room, 0,
				      link->accepts_fd ? &link->received_fd : NULL);
	link->is_readable = size == (ssize_t)room;
	link->has_ended = size == 0 || (size < 0 && errno != EAGAIN);
	if (size <= 0)
		return;
	input->size += size;
	if (link->received_fd >= 0)
		link->accepts_fd = false;
}

bool link_take_frame(struct ipc_link *link, struct span *frame)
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

void link_end_input(struct ipc_link *link)
{
	shutdown(link->fd, SHUT_RD);
}

void link_queue(struct ipc_link *link, struct span head, struct span tail)
{
	uint32_t size = head.size + tail.size;

	if (link->is_mute)
		return;
	if (link->output.size > MOST_UNSENT ||
	    !user_bytes_reserve(&link->output, link->account, sizeof(size) + size)) {
		cut_off(link);
		return;
	}
	user_bytes_append(&link->output, link->account, span_of(&size, sizeof(size)));
	user_bytes_append(&link->output, link->account, head);
	user_bytes_append(&link->output, link->account, tail);
}

void link_queue_fd(struct ipc_link *link, int fd)
{
	link->outgoing_fd = fd;
	link->outgoing_fd_at = link->output.size;
}

static ssize_t send_some(struct ipc_link *link)
{
	bool has_fd = link->outgoing_fd >= 0;
	bool is_fd_later = has_fd && link->outgoing_fd_at;
	ssize_t sent = socket_send(link->fd, link->output.data,
				   is_fd_later ? link->outgoing_fd_at : link->output.size,
				   is_fd_later ? -1 : link->outgoing_fd);

	if (sent > 0 && !is_fd_later)
		fd_cleanup(&link->outgoing_fd);
	else if (sent > 0)
		link->outgoing_fd_at -= sent;
	return sent;
}

void link_send(struct ipc_link *link)
{
	struct error err;

	while (link->output.size && !link->is_mute) {
		ssize_t sent = send_some(link);

		if (sent > 0) {
			user_bytes_drop_front(&link->output, sent);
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
