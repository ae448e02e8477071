/* Finding the running recordings and asking things of them. */
#pragma once

#include <limits.h>

#include "base/array.h"
#include "base/error.h"
#include "collector/control/socket.h"

struct recording {
	char socket_name[NAME_MAX + 1];
	int pid;
	int call_fd;	     /* for the caller, between recording_send and recording_await */
	ControlReply *reply; /* NULL if it did not answer */
	const ControlStatus *status; /* never NULL, and neither are its strings */
};

struct recordings {
	int dir_fd;
	ARRAY(struct recording) list;
};

#define RECORDINGS_INIT ((struct recordings){ .dir_fd = -1 })

int recordings_find(struct recordings *recordings, struct error *err);
void recordings_release(struct recordings *recordings);
/* By name or else pid. With NULL, the only one there is. */
const struct recording *recordings_pick(const struct recordings *recordings, const char *wanted,
					struct error *err);

/*
 * Waits for as long as the work takes, or -EINTR. A refusal is a failure like any other; on
 * success, err->text is the result for the user, and may be empty.
 */
int recording_ask(const struct recordings *recordings, const struct recording *recording,
		  const ControlRequest *request, int fd, struct error *err);
/* The same in two steps. The first gives a connection or -errno, and the second takes either. */
int recording_send(const struct recordings *recordings, const struct recording *recording,
		   const ControlRequest *request, int fd);
int recording_await(const struct recording *recording, int connection, struct error *err);
