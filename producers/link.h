/* Frames over one producer's socket. Nothing here blocks. */
#pragma once

#include "base/loop.h"
#include "producers/account.h"

struct ipc_link {
	struct watch watch;
	struct account *account;
	int fd;
	bool is_readable; /* as far as is known */
	bool has_ended;	  /* nothing more will be received */
	bool is_broken;	  /* it was cut off for an oversized frame or for not reading */

	struct user_bytes input;
	size_t input_taken;
	bool accepts_fd;
	int received_fd;

	struct user_bytes output;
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
/* The peer can send no more; what it has sent is still received. */
void link_end_input(struct ipc_link *link);

/* Queues a frame that is `head` then `tail`. */
void link_queue(struct ipc_link *link, struct span head, struct span tail);
/* Takes an fd, which travels with the next frame queued. */
void link_queue_fd(struct ipc_link *link, int fd);
void link_send(struct ipc_link *link);
