#include "kernel/decode/stamp.h"

void stamp_renew(struct stamp *stamp, struct mentions *mentions, uint64_t time, int32_t pid)
{
	uint8_t *out = put_varint(stamp->bytes, time >> STAMP_LOW_BITS);

	*out++ = WIRE_TAG(FIELD_FtraceEvent_pid, WIRE_VARINT);
	stamp->size = (uint32_t)(put_varint(out, (uint32_t)pid) - stamp->bytes);
	stamp->time_high = time >> STAMP_LOW_BITS;
	stamp->pid = pid;
	mentions_add_tid(mentions, pid);
}
