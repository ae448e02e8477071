#include "producers/packet.h"

#include "protos/wire.h"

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
static bool read_field(struct producer_packet *packet, const struct wire_field *field)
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
		packet->has_other_fields = true;
		return take_message(&packet->interned_data, field);
	case FIELD_TracePacket_trace_packet_defaults:
		return take_message(&packet->defaults, field);
	case FIELD_TracePacket_clock_snapshot:
	case FIELD_TracePacket_track_descriptor:
	case FIELD_TracePacket_process_descriptor:
	case FIELD_TracePacket_thread_descriptor:
		packet->has_other_fields = true;
		__attribute__((fallthrough));
	case FIELD_TracePacket_track_event:
		packet->payload_field = field->number;
		return take_message(&packet->payload, field);
	default:
		packet->has_other_fields = true;
		return true;
	}
	return field->type == WIRE_VARINT;
}

bool packet_read(struct producer_packet *packet, struct span bytes)
{
	struct wire_field field;

	*packet = (struct producer_packet){ 0 };
	while (wire_take_field(&bytes, &field))
		if (!read_field(packet, &field))
			return false;
	return bytes.size == 0;
}

struct event_summary event_summarise(struct span event)
{
	struct event_summary summary = { 0 };
	struct wire_field field;

	while (wire_take_field(&event, &field)) {
		if (field.number == FIELD_TrackEvent_track_uuid) {
			summary.has_track = true;
			summary.track = field.value;
		} else if (field.number == FIELD_TrackEvent_counter_value) {
			summary.value = (double)(int64_t)field.value;
		} else if (field.number == FIELD_TrackEvent_double_counter_value) {
			memcpy(&summary.value, &field.value, sizeof(summary.value));
		}
		summary.has_old_deltas |=
			field.number == FIELD_TrackEvent_timestamp_delta_us ||
			field.number == FIELD_TrackEvent_thread_time_delta_us ||
			field.number == FIELD_TrackEvent_thread_instruction_count_delta;
	}
	return summary;
}
