#include "producers/packet.h"

/* From here on, numbers are left to programs' own extensions, which may be of any type. */
#define FIRST_EXTENSION 1000

/* Fields that tracetap itself never reads or writes. */
enum {
	PACKET_REMOTE_CLOCK_SYNC = 107,
	PACKET_TRACE_PROVENANCE = 124,
	PACKET_PROTOVMS = 125,
};

bool bytes_are_message(struct span bytes)
{
	struct wire_field field;

	while (wire_take_field(&bytes, &field))
		continue;
	return bytes.size == 0;
}

static bool take_message(struct span *message, const struct wire_field *field)
{
	*message = field->bytes;
	return field->type == WIRE_BYTES;
}

/* False: the field is malformed. */
static bool read_field(struct packet *packet, const struct wire_field *field)
{
	switch (field->number) {
	case FIELD_TracePacket_timestamp:
		packet->has_timestamp = true;
		packet->timestamp = field->value;
		break;
	case FIELD_TracePacket_timestamp_clock_id:
		packet->clock_id = field->value;
		break;
	case FIELD_TracePacket_sequence_flags:
		packet->clears_state |= field->value & SEQUENCE_STATE_CLEARED;
		packet->needs_state = field->value & SEQUENCE_NEEDS_STATE;
		break;
	case FIELD_TracePacket_incremental_state_cleared:
		packet->clears_state |= field->value != 0;
		break;
	case FIELD_TracePacket_previous_packet_dropped:
		packet->follows_loss = field->value;
		break;
	case FIELD_TracePacket_first_packet_on_sequence:
		packet->is_first = field->value;
		break;
	case FIELD_TracePacket_interned_data:
		return take_message(&packet->interned_data, field);
	case FIELD_TracePacket_trace_packet_defaults:
		return take_message(&packet->defaults, field);
	case FIELD_TracePacket_clock_snapshot:
		/* It would change the clock of the whole trace. */
		packet->is_forbidden |=
			wire_find(field->bytes, FIELD_ClockSnapshot_primary_trace_clock).value != 0;
		__attribute__((fallthrough));
	case FIELD_TracePacket_track_event:
	case FIELD_TracePacket_track_descriptor:
	case FIELD_TracePacket_process_descriptor:
	case FIELD_TracePacket_thread_descriptor:
		packet->payload_field = field->number;
		return take_message(&packet->payload, field);
	case FIELD_TracePacket_ftrace_events:
	case FIELD_TracePacket_ftrace_stats:
		packet->has_kernel_events = true;
		return field->type == WIRE_BYTES;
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
		packet->is_forbidden = true;
		return true;
	default: /* Importers read other messages less warily, and can give up on the whole file. */
		return field->number >= FIRST_EXTENSION || bytes_are_message(field->bytes);
	}
	return field->type == WIRE_VARINT;
}

/* Flattened, because every packet comes through here twice. */
__attribute__((flatten)) bool packet_read(struct packet *packet, struct span bytes)
{
	struct wire_field field;

	*packet = (struct packet){ 0 };
	while (wire_take_field(&bytes, &field))
		if (!read_field(packet, &field))
			return false;
	return bytes.size == 0;
}
