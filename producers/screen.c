#include "producers/screen.h"

#include "producers/packet.h"

/* From here on, numbers are left to programs' own extensions, which may be of any type. */
#define FIRST_EXTENSION 1000

/* Fields that tracetap itself never reads or writes. */
enum {
	PACKET_REMOTE_CLOCK_SYNC = 107,
	PACKET_TRACE_PROVENANCE = 124,
	PACKET_PROTOVMS = 125,
};

static enum verdict screen_field(const struct wire_field *field, bool may_write_kernel_events)
{
	switch (field->number) {
	case FIELD_TracePacket_clock_snapshot:
		/* It would change the clock of the whole trace. */
		return wire_find(field->bytes, FIELD_ClockSnapshot_primary_trace_clock).value
			       ? VERDICT_FORBIDDEN
			       : VERDICT_FINE;
	case FIELD_TracePacket_track_event:
		return VERDICT_FINE;
	case FIELD_TracePacket_ftrace_events:
	case FIELD_TracePacket_ftrace_stats:
		if (!may_write_kernel_events)
			return VERDICT_FORBIDDEN;
		return field->type == WIRE_BYTES ? VERDICT_FINE : VERDICT_MALFORMED;
	case FIELD_TracePacket_trusted_uid:
	case FIELD_TracePacket_trusted_packet_sequence_id:
	case FIELD_TracePacket_trusted_pid:
	case FIELD_TracePacket_trace_config:
	case FIELD_TracePacket_trace_stats:
	case FIELD_TracePacket_synchronization_marker:
	case FIELD_TracePacket_compressed_packets:
	case FIELD_TracePacket_zstd_compressed_packets:
	case FIELD_TracePacket_service_event:
	case FIELD_TracePacket_machine_id:
	case PACKET_REMOTE_CLOCK_SYNC:
	case PACKET_TRACE_PROVENANCE:
	case PACKET_PROTOVMS:
		return VERDICT_FORBIDDEN;
	default: /* Importers read other messages less warily, and can give up on the whole file. */
		return field->number >= FIRST_EXTENSION || bytes_are_message(field->bytes)
			       ? VERDICT_FINE
			       : VERDICT_MALFORMED;
	}
}

enum verdict screen_packet(struct span packet, bool may_write_kernel_events)
{
	enum verdict verdict = VERDICT_FINE;
	struct wire_field field;

	while (verdict == VERDICT_FINE && wire_take_field(&packet, &field))
		verdict = screen_field(&field, may_write_kernel_events);
	return verdict;
}
