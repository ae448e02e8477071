/* What the service needs to know of a producer's TracePacket. */
#pragma once

#include "protos/shared_memory.h"
#include "protos/wire.h"

/* Spans are empty for fields that are absent. */
struct producer_packet {
	bool has_other_fields; /* than a track event, its time, flags and defaults */
	bool has_timestamp;
	bool clears_state, needs_state, follows_loss, is_first;
	uint32_t clock_id;
	uint32_t payload_field; /* of a track event, a descriptor or a clock snapshot; else 0 */
	uint64_t timestamp;
	struct span payload, interned_data, defaults;
};

/* The fields of a TrackEvent that later events can rely on. */
struct event_summary {
	bool has_track, has_old_deltas;
	uint64_t track;
	double value;
};

static inline bool packet_is_event(const struct producer_packet *packet)
{
	return packet->payload_field == FIELD_TracePacket_track_event;
}

/* Whether later packets of its sequence may rely on it, other than for their times. */
static inline bool packet_has_state(const struct producer_packet *packet)
{
	return packet->clears_state || packet->follows_loss || packet->interned_data.size ||
	       packet->defaults.size || packet->payload_field;
}

/* Whether they are fields, up to their very end. */
bool bytes_are_message(struct span bytes);
/* False: the bytes are not a packet. */
bool packet_read(struct producer_packet *packet, struct span bytes);
struct event_summary event_summarise(struct span event);
