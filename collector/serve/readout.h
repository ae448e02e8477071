/* Sends a trace that is in a file of memory as the replies to ReadBuffers, and frees what it sent.
 */
#pragma once

#include "producers/link.h"

/* All zero is one that is not under way. */
struct readout {
	bool is_under_way;
	uint64_t request;
	int fd;
	off_t offset;
	uint64_t packet_left;
};

/* Takes the fd, which is -1 for an empty trace. */
void readout_begin(struct readout *readout, uint64_t request, int fd);
/* Queues one reply. The last one ends the readout. */
void readout_step(struct readout *readout, struct ipc_link *link);
void readout_release(struct readout *readout);
