/* Frames over one socket. Nothing here blocks. */
#pragma once

#include "base/loop.h"
#include "producers/account.h"
#include "protos/shared_memory.h"

/* A trusted peer may add a little to a frame that it passes on. */
#define LINK_LARGEST_FRAME (IPC_FRAME_LIMIT + KIB)

enum link_progress {
	LINK_IDLE,
	LINK_BUSY,
	LINK_CLOSED,
};

struct ipc_link {
	/* The owner sets these, and zeroes the rest. */
	struct watch watch;
	struct account *account;
	bool is_trusted;
	size_t most_unsent; /* the peer is cut off beyond this; 0 is 4 MiB */

	struct loop *loop;
	int fd;
	uint32_t watched; /* EPOLL events */
	bool is_paused;
	bool is_readable; /* as far as is known */
	bool has_ended;	  /* nothing more will be received */
	bool is_broken;	  /* it was cut off for an oversized frame or for not reading */

	struct user_bytes input;
	size_t input_taken, read_size;
	uint64_t bytes_received;
	bool accepts_fd;
	int received_fd;

	struct user_bytes output;
	size_t output_sent;
	bool is_mute, awaits_room;
	int outgoing_fd;
	size_t outgoing_fd_at;
};

/* Takes the fd, even when it fails. The watch's callback passes its events to link_ready. */
int link_open(struct ipc_link *link, struct loop *loop, int fd, struct error *err);
void link_ready(struct ipc_link *link, uint32_t events);
void link_close(struct ipc_link *link);

/* Reads once, which ends the life of earlier frames. */
void link_receive(struct ipc_link *link);
bool link_take_frame(struct ipc_link *link, struct span *frame);
/* While it is paused, the watch is not called for what there is to read. */
void link_pause(struct ipc_link *link, bool is_paused);

/* Queues a frame that is `head` then `tail`. */
void link_queue(struct ipc_link *link, struct span head, struct span tail);
/* Takes an fd, which travels with the next frame queued. */
void link_queue_fd(struct ipc_link *link, int fd);
void link_send(struct ipc_link *link);

static inline size_t link_backlog(const struct ipc_link *link)
{
	return link->is_mute ? 0 : link->output.size - link->output_sent;
}
