/*
 * What a client asks about other recordings. They answer over their control sockets, in their own
 * time, so this runs on a thread while the client's own recording goes on.
 */
#pragma once

#include "base/worker.h"
#include "producers/link.h"

struct lookup {
	uint64_t request;
	uid_t uid;
	bool is_clone; /* else it is QueryServiceState */
	struct span args;
	int fd; /* for a clone: the client's file or -1; afterwards the trace to read, or -1 */

	struct error failure; /* code 0 if none */
	bool was_streamed;
	char *state;
	size_t state_size;
	uint8_t room[];
};

/* Copies the call's arguments, and takes the fd. NULL: out of memory. */
struct lookup *lookup_new(uint64_t request, uid_t uid, bool is_clone, struct span args, int fd);
/* `job` is a struct lookup. */
void lookup_run(void *job);
void lookup_answer(const struct lookup *lookup, struct ipc_link *link);
void lookup_free(void *job);
