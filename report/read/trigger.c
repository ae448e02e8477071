#include "report/read/trigger.h"

#include "report/read/clock_map.h"
#include "report/read/message.h"

struct trigger_event trigger_event_read(const struct event *event)
{
	struct wire_field trigger = wire_find(event->payload, FIELD_TracePacket_trigger);
	struct message slow;

	if (!trigger.number)
		trigger = wire_find(event->payload, FIELD_TracePacket_clone_snapshot_trigger);
	message_read(&slow, wire_find(event->payload, FIELD_TracePacket_slow_subject).bytes);

	uint64_t kind = message_number(&slow, FIELD_SlowSubject_kind);
	return (struct trigger_event){
		.name = wire_find(trigger.bytes, FIELD_Trigger_trigger_name).bytes,
		.kind = kind <= SLOW_WAIT ? (enum slow_kind)kind : SLOW_NONE,
		.subject = message_bytes(&slow, FIELD_SlowSubject_name),
		.pid = message_int(&slow, FIELD_SlowSubject_pid),
		.tid = message_int(&slow, FIELD_SlowSubject_tid),
		.start = event->time -
			 time_of_wire(message_number(&slow, FIELD_SlowSubject_began_ns_before)),
		.duration = time_of_wire(message_number(&slow, FIELD_SlowSubject_duration_ns)),
		.is_unfinished = message_number(&slow, FIELD_SlowSubject_unfinished),
	};
}

const char *slow_kind_name(enum slow_kind kind)
{
	static const char *const names[] = { "", "slice", "syscall", "wait" };

	return names[kind];
}
