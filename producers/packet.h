/* The top level of a producer's TracePacket. */
#pragma once

#include "base/span.h"

/* The bits of sequence_flags. */
#define SEQUENCE_STATE_CLEARED 1
#define SEQUENCE_NEEDS_STATE 2

/* Spans are empty for fields that are absent. */
struct packet {
	bool is_forbidden; /* it sets a field of the service's, or would spoil the whole file */
	bool has_timestamp, has_track_event;
	bool clears_state, needs_state, follows_loss, is_first;
	uint32_t clock_id;
	uint64_t timestamp;
	struct span track_event, interned_data, defaults, clock_snapshot;
	struct span track_descriptor, process_descriptor, thread_descriptor;
};

/* False: the bytes are not a packet. */
bool packet_read(struct packet *packet, struct span bytes);
