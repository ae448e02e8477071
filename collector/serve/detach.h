/*
 * A recording lives in the process of its client's connection. Once detached, it waits on a socket
 * in the runtime directory, and the process of the client that attaches passes its connection on.
 */
#pragma once

#include "base/span.h"
#include "producers/listener.h"

struct detachment {
	/* Takes the connection, whose Attach is still to be answered. */
	void (*attached)(void *context, int fd, uint64_t request);
	void *context;

	char *key;     /* NULL unless it is detached */
	bool is_taken; /* it has been attached to, and the owner is yet to end this */
	char path[64];
	int dir_fd;
	struct socket_listener listener;
};

/* Fails if this user has the key in use. */
int detachment_begin(struct detachment *detachment, struct loop *loop, uid_t uid, struct span key,
		     struct error *err);
void detachment_end(struct detachment *detachment); /* fine if it is not detached */
/* False: this user has no such key. The fd stays the caller's. */
bool detachment_attach(uid_t uid, struct span key, int fd, uint64_t request);
