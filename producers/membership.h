/*
 * Being one of the recordings that share the producer socket. The first starts a relay, which ends
 * with the last, so that neither has to outlast or keep pace with another.
 */
#pragma once

#include <sys/types.h>

#include "producers/channel.h"

/* The owner fills in the first part, and zeroes the rest. */
struct relay_membership {
	const char *socket_name;
	/* Takes the fd of a NOTICE_PROGRAM. NULL: the member only keeps the programs connected. */
	void (*notice)(void *context, const struct relay_notice *notice, int *fd);
	/* The relay was killed, and another could not be had yet. It is tried again. May be NULL.
	 */
	void (*failed)(void *context, const struct error *err);
	void *context;

	struct loop *loop;
	bool is_joined, is_caught_up, has_heard, has_left, relay_ends;
	int fd;
	pid_t relay_pid; /* if it is our child */
	struct watch watch;
	struct timer retry;
};

/* EADDRINUSE: the socket is another service's, or another user's. */
int membership_join(struct relay_membership *membership, struct loop *loop, struct error *err);
/* The relay closes the member's channels. */
void membership_leave(struct relay_membership *membership);
/* Leaves, and waits a moment for the socket to go if nobody else needs it. All zero is fine. */
void membership_release(struct relay_membership *membership);

/* Shows the programs of a relay that is running, in pieces of a TracingServiceState. Blocks. */
void membership_list(const char *socket_name, void (*visit)(void *context, struct span state),
		     void *context);
