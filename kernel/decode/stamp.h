/* The timestamp and pid fields that begin an event. */
#pragma once

#include "kernel/decode/mentions.h"

#define STAMP_LOW_BITS 28

/* The upper bytes of the last event's time and then its pid field, which seldom change. */
struct stamp {
	uint64_t time_high;
	int32_t pid;
	uint32_t size;
	uint8_t bytes[16 + VARINT_OVERRUN];
};

#define STAMP_NONE ((struct stamp){ .time_high = UINT64_MAX })

/* The pid goes among the mentions. */
void stamp_renew(struct stamp *stamp, struct mentions *mentions, uint64_t time, int32_t pid);

ALWAYS_INLINE uint8_t *stamp_put(struct stamp *stamp, struct mentions *mentions, uint8_t *out,
				 uint64_t time, int32_t pid)
{
	if (UNLIKELY(stamp->time_high != time >> STAMP_LOW_BITS || stamp->pid != pid))
		stamp_renew(stamp, mentions, time, pid);

	uint32_t low = spread28((uint32_t)time) | 0x80808080;
	size_t size = stamp->size;
	out[0] = WIRE_TAG(FIELD_FtraceEvent_timestamp, WIRE_VARINT);
	memcpy(out + 1, &low, sizeof(low));
	memcpy(out + 5, stamp->bytes, 16);
	return out + 5 + size;
}
