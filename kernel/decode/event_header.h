/* The timestamp and pid fields that begin an event. */
#pragma once

#include "kernel/decode/mentions.h"

#define TIME_LOW_BITS 28

/* The upper bytes of the last event's time and then its pid field, which seldom change. */
struct event_header {
	uint64_t time_high;
	int32_t pid;
	uint32_t size;
	uint8_t bytes[16 + VARINT_OVERRUN];
};

#define EVENT_HEADER_NONE ((struct event_header){ .time_high = UINT64_MAX })

/* The pid goes among the mentions. */
void event_header_renew(struct event_header *header, struct mentions *mentions, uint64_t time,
			int32_t pid);

ALWAYS_INLINE uint8_t *event_header_put(struct event_header *header, struct mentions *mentions,
					uint8_t *out, uint64_t time, int32_t pid)
{
	if (UNLIKELY(header->time_high != time >> TIME_LOW_BITS || header->pid != pid))
		event_header_renew(header, mentions, time, pid);

	uint32_t low = spread28((uint32_t)time) | 0x80808080;
	size_t size = header->size;
	out[0] = WIRE_TAG(FIELD_FtraceEvent_timestamp, WIRE_VARINT);
	memcpy(out + 1, &low, sizeof(low));
	memcpy(out + 5, header->bytes, 16);
	return out + 5 + size;
}
