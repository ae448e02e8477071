/* Small packets of one sequence, an event each, that a buffer takes and counts together. */
#pragma once

#include "base/macros.h"
#include "protos/wire.h"

#define STAMP_MOST_BYTES 24
/* Copies have a fixed size, so this much after a packet must be readable. */
#define RUN_SLACK 32

/* A sequence's trusted fields, encoded. */
struct trusted_fields {
	uint8_t bytes[STAMP_MOST_BYTES];
	uint8_t size;
};

struct packet_run {
	const struct trusted_fields *stamp;
	uint8_t *start, *end, *limit;
	uint32_t events;
};

static inline bool run_has_room(const struct packet_run *run, size_t size)
{
	return size + run->stamp->size < 0x80 &&
	       2 + size + RUN_SLACK <= (size_t)(run->limit - run->end);
}

static inline void run_put(struct packet_run *run, struct span packet)
{
	uint8_t *out = wire_put_tag(run->end, FIELD_Trace_packet, WIRE_BYTES);
	size_t size = packet.size + run->stamp->size;

	*out++ = (uint8_t)size;
	for (size_t at = 0; at < packet.size; at += RUN_SLACK)
		memcpy(out + at, packet.data + at, RUN_SLACK);
	memcpy(out + packet.size, run->stamp->bytes, STAMP_MOST_BYTES);
	run->end = out + size;
	run->events++;
}
