/* Frames over one producer's socket. Nothing here blocks. */
#pragma once

#include "base/loop.h"
#include "producers/account.h"

struct link {
	struct watch watch;
	struct account *account;
	int fd;
	bool is_readable; /* as far as is known */
	bool has_ended;	  /* nothing more will be received */
	bool is_broken;	  /* it was cut off for an oversized frame or for not reading */

	struct stash input;
	size_t input_taken;
	bool accepts_fd;
	int received_fd;

	struct stash output;
	bool is_mute, awaits_room;
	int outgoing_fd;
	size_t outgoing_fd_at;
};

/* Takes the fd, even when it fails. The watch's callback passes its events to link_ready. */
int link_open(struct link *link, struct loop *loop, int fd, struct error *err);
void link_ready(struct link *link, uint32_t events);
void link_close(struct link *link);

/* Reads once, which ends the life of earlier frames. */
void link_receive(struct link *link);
bool link_take_frame(struct link *link, struct span *frame);
/* The peer can send no more; what it has sent is still received. */
void link_end_input(struct link *link);

/* Queues a frame that is `head` then `tail`. */
void link_queue(struct link *link, struct span head, struct span tail);
/* Takes an fd, which travels with the next frame queued. */
void link_queue_fd(struct link *link, int fd);
void link_send(struct link *link);
