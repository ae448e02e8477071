#include "producers/link.h"

#include "base/cleanup.h"
#include "base/socket.h"

#define READ_SIZE (4 * KIB)
#define LARGEST_READ (128 * KIB)
#define MOST_KEPT_ROOM MIB
#define MOST_UNSENT (4 * MIB)

int link_open(struct ipc_link *link, struct loop *loop, int fd, struct error *err)
{
	link->loop = loop;
	link->watched = EPOLLIN;
	link->fd = fd;
	link->received_fd = -1;
	link->outgoing_fd = -1;
	link->accepts_fd = !link->is_trusted;
	link->read_size = READ_SIZE;
	return watch_start(&link->watch, loop, fd, EPOLLIN, err);
}

void link_ready(struct ipc_link *link, uint32_t events)
{
	link->is_readable |= (events & ~EPOLLOUT) != 0;
	if (!link->awaits_room || !(events & ~EPOLLIN))
		return;
	link->awaits_room = false;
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
	if (!user_bytes_reserve(input, link->account, link->read_size)) {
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
	link->bytes_received += size;
	if (link->is_readable && link->is_trusted)
		link->read_size = MIN(2 * link->read_size, LARGEST_READ);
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
	if (size >
	    (link->is_trusted ? LINK_LARGEST_FRAME : IPC_FRAME_LIMIT - IPC_FRAME_HEADER_SIZE)) {
		cut_off(link);
		return false;
	}
	if (size > left - IPC_FRAME_HEADER_SIZE)
		return false;
	*frame = span_of(start + IPC_FRAME_HEADER_SIZE, size);
	link->input_taken += IPC_FRAME_HEADER_SIZE + size;
	return true;
}

static void update_watch(struct ipc_link *link)
{
	uint32_t events = (link->is_paused ? 0 : EPOLLIN) | (link->awaits_room ? EPOLLOUT : 0);
	struct error err;

	if (events == link->watched)
		return;
	link->watched = events;
	if (!events) /* or a hang-up would still be reported, without end */
		watch_cancel(&link->watch);
	else if (watch_start(&link->watch, link->loop, link->fd, events, &err) < 0)
		cut_off(link);
}

void link_pause(struct ipc_link *link, bool is_paused)
{
	link->is_paused = is_paused;
	update_watch(link);
}

void link_queue(struct ipc_link *link, struct span head, struct span tail)
{
	uint32_t size = head.size + tail.size;

	if (link->is_mute)
		return;
	if (link_backlog(link) > (link->most_unsent ?: MOST_UNSENT) ||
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
	link->outgoing_fd_at = link_backlog(link);
}

static ssize_t send_some(struct ipc_link *link)
{
	bool is_fd_later = link->outgoing_fd >= 0 && link->outgoing_fd_at;
	ssize_t sent = socket_send(link->fd, link->output.data + link->output_sent,
				   is_fd_later ? link->outgoing_fd_at : link_backlog(link),
				   is_fd_later ? -1 : link->outgoing_fd);

	if (sent > 0 && !is_fd_later)
		fd_cleanup(&link->outgoing_fd);
	else if (sent > 0)
		link->outgoing_fd_at -= sent;
	return sent;
}

/* Only once most is sent, so that a long backlog is not moved at each send. */
static void drop_sent(struct ipc_link *link)
{
	if (link->output_sent < link_backlog(link))
		return;
	user_bytes_drop_front(&link->output, link->output_sent);
	link->output_sent = 0;
	if (!link_backlog(link) && link->output.capacity > MOST_KEPT_ROOM)
		user_bytes_clear(&link->output, link->account);
}

void link_send(struct ipc_link *link)
{
	while (link_backlog(link) && !link->awaits_room) {
		ssize_t sent = send_some(link);

		if (sent > 0) {
			link->output_sent += sent;
		} else if (errno == EAGAIN) {
			link->awaits_room = true;
		} else { /* The peer has gone, but its last words are still to be read. */
			link->is_mute = true;
			shutdown(link->fd, SHUT_RD);
		}
	}
	link->awaits_room &= !link->is_mute;
	drop_sent(link);
	update_watch(link);
}
