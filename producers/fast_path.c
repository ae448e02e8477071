#include "producers/fast_path.h"

#include <endian.h>

#include "producers/tracks.h"

#define TAG(field, type) WIRE_TAG(FIELD_##field, WIRE_##type)

static bool has_incremental_clock(struct span snapshot)
{
	struct wire_field clock;

	WIRE_FOR_EACH(clock, snapshot)
		if (wire_find(clock.bytes, FIELD_ClockSnapshot_Clock_is_incremental).value)
			return true;
	return false;
}

bool fast_path_learn(struct fast_path *fast_path, const struct producer_packet *packet)
{
	struct event_summary event;

	if (packet->clears_state)
		memset(fast_path->recent_tracks, 0, sizeof(fast_path->recent_tracks));
	switch (packet->payload_field) {
	case FIELD_TracePacket_track_event:
		event = event_summarise(packet->payload);
		return event.has_old_deltas || (fast_path->has_sums && event.value != 0);
	case FIELD_TracePacket_clock_snapshot:
		return has_incremental_clock(packet->payload);
	case FIELD_TracePacket_track_descriptor:
		fast_path->has_sums |= track_adds_up(packet->payload);
		memset(fast_path->recent_tracks, 0, sizeof(fast_path->recent_tracks));
		return false;
	default:
		return false;
	}
}

/* These may read RUN_SLACK bytes past a packet, and leave it to their callers to check its end. */

/* One that is too long has no end within the packet. */
static inline const uint8_t *skip_varint(const uint8_t *at, const uint8_t *end)
{
	uint64_t stops = ~load64(at) & WIRE_CONTINUATIONS;

	if (LIKELY(stops))
		return at + __builtin_ctzll(stops) / 8 + 1;
	if (at[8] < 0x80)
		return at + 9;
	return at[9] < 0x80 ? at + 10 : end + 1;
}

/* A track's uuid is known by its first eight bytes, as they are on the wire. */
static inline bool is_recent_track(struct fast_path *fast_path, const uint8_t *uuid)
{
	uint64_t stops = ~load64(uuid) & WIRE_CONTINUATIONS;
	uint64_t key = load64(uuid) & (stops ^ (stops - 1));
	uint64_t *recent = &fast_path->recent_tracks[key % FAST_PATH_RECENT_TRACKS];

	if (LIKELY(*recent == key))
		return true;
	*recent = key;
	return false;
}

static inline bool is_plain_event(struct fast_path *fast_path, const uint8_t *at,
				  const uint8_t *end)
{
	while (at < end) {
		unsigned tag = *at++;

		if (tag >= 0x80)
			tag = (tag & 0x7f) | *at++ << 7;
		if (tag == TAG(TrackEvent_type, VARINT) ||
		    tag == TAG(TrackEvent_name_iid, VARINT) ||
		    tag == TAG(TrackEvent_category_iids, VARINT))
			at = LIKELY(*at < 0x80) ? at + 1 : skip_varint(at, end);
		else if ((tag == TAG(TrackEvent_track_uuid, VARINT) &&
			  is_recent_track(fast_path, at)) ||
			 (tag == TAG(TrackEvent_counter_value, VARINT) && !fast_path->has_sums) ||
			 tag == TAG(TrackEvent_thread_time_absolute_us, VARINT))
			at = skip_varint(at, end);
		else if (tag == TAG(TrackEvent_debug_annotations, BYTES) && *at < 0x80)
			at += MIN(1 + *at, end + 1 - at);
		else if (tag == TAG(TrackEvent_flow_ids, FIXED64) ||
			 tag == TAG(TrackEvent_terminating_flow_ids, FIXED64) ||
			 (tag == TAG(TrackEvent_double_counter_value, FIXED64) &&
			  !fast_path->has_sums))
			at += sizeof(uint64_t);
		else
			return false;
	}
	return at == end;
}

/* The fields in the order that libtracetap writes them. */
static inline bool is_plain(struct fast_path *fast_path, const uint8_t *at, const uint8_t *end)
{
	const uint8_t *event = at + 2;

	if (at[0] != TAG(TracePacket_track_event, BYTES) || at[1] >= end - event)
		return false;

	const uint8_t *time = event + at[1];
	return *time == TAG(TracePacket_timestamp, VARINT) &&
	       skip_varint(time + 1, end) + 2 == end &&
	       end[-2] == TAG(TracePacket_sequence_flags, VARINT) &&
	       end[-1] == SEQUENCE_NEEDS_STATE && is_plain_event(fast_path, event, time);
}

void fast_path_fill_run(struct fast_path *fast_path, struct span *fragments, uint32_t most,
			struct packet_run *run)
{
	const uint8_t *at = fragments->data;
	const uint8_t *end = at + fragments->size;
	struct packet_run copy = *run; /* which stores of bytes cannot be taken to change */

	while (copy.events < most && at < end) {
		struct span packet = span_of(at + 1, *at);

		if (packet.size >= 0x80 || packet.size + RUN_SLACK >= (size_t)(end - at) ||
		    !run_has_room(&copy, packet.size) ||
		    !is_plain(fast_path, packet.data, packet.data + packet.size))
			break;
		run_put(&copy, packet);
		at = packet.data + packet.size;
	}
	*run = copy;
	*fragments = span_of(at, end - at);
}
