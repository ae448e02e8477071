#include "kernel/decode/event_header.h"

void event_header_renew(struct event_header *header, struct mentions *mentions, uint64_t time,
			int32_t pid)
{
	uint8_t *out = put_varint(header->bytes, time >> TIME_LOW_BITS);

	*out++ = WIRE_TAG(FIELD_FtraceEvent_pid, WIRE_VARINT);
	header->size = (uint32_t)(put_varint(out, (uint32_t)pid) - header->bytes);
	header->time_high = time >> TIME_LOW_BITS;
	header->pid = pid;
	mentions_add_tid(mentions, pid);
}
