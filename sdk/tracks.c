#include "sdk/tracks.h"

#include "sdk/categories.h"
#include "sdk/process.h"

#define LENGTH_SIZE 2
#define SMALL_ROOM 96 /* for a packet's fields of bounded size */
#define MAX_UNIT_NAME 64
#define BUILT_IN_COUNTER 0x100 /* in an enum tracetap_unit */

/* Bits of previous_packet_dropped. */
#define DROPPED 1
#define DROPPED_FOR_FULL_MEMORY 256

static uint64_t thread_uuid(const struct sdk_thread *thread)
{
	return key_mix(tracetap_process_uuid, thread->key);
}

static uint8_t *begin_packet(struct sdk_writer *writer, size_t room, uint64_t now)
{
	uint8_t *out = writer_begin(writer, SMALL_ROOM + room, LENGTH_SIZE, now);

	return out ? wire_put_number(out, FIELD_TracePacket_timestamp, now) : NULL;
}

/* Opens a TrackDescriptor, whose body starts at `*body`. */
static uint8_t *begin_track(struct sdk_writer *writer, size_t room, uint64_t now, uint64_t uuid,
			    uint64_t parent_uuid, uint8_t **body)
{
	uint8_t *out = begin_packet(writer, room, now);

	if (!out)
		return NULL;
	*body = wire_begin(out, FIELD_TracePacket_track_descriptor, LENGTH_SIZE);
	out = wire_put_number(*body, FIELD_TrackDescriptor_uuid, uuid);
	return parent_uuid ? wire_put_number(out, FIELD_TrackDescriptor_parent_uuid, parent_uuid)
			   : out;
}

static bool end_track(struct sdk_writer *writer, uint8_t *body, uint8_t *end)
{
	wire_end(body, end, LENGTH_SIZE);
	writer_end(writer, end, LENGTH_SIZE);
	return true;
}

/* A loss is not reported on a first packet, where importers take it for granted. */
static bool write_clear(const struct sdk_thread *thread, struct sdk_writer *writer, uint64_t now)
{
	uint8_t *out = begin_packet(writer, 0, now);

	if (!out)
		return false;
	out = wire_put_number(out, FIELD_TracePacket_sequence_flags, SEQUENCE_STATE_CLEARED);
	if (!writer->has_packets) {
		out = wire_put_number(out, FIELD_TracePacket_first_packet_on_sequence, 1);
		writer->has_packets = true;
	} else if (writer->loss != LOSS_NONE) {
		out = wire_put_number(out, FIELD_TracePacket_previous_packet_dropped,
				      writer->retry_ns ? DROPPED | DROPPED_FOR_FULL_MEMORY
						       : DROPPED);
		writer->loss = LOSS_NONE;
		writer->retry_ns = 0;
	}

	uint8_t *defaults = wire_begin(out, FIELD_TracePacket_trace_packet_defaults, 1);
	out = wire_put_number(defaults, FIELD_TracePacketDefaults_timestamp_clock_id,
			      ENUM_BuiltinClock_BUILTIN_CLOCK_BOOTTIME);

	uint8_t *events = wire_begin(out, FIELD_TracePacketDefaults_track_event_defaults, 1);
	out = wire_put_number(events, FIELD_TrackEventDefaults_track_uuid, thread_uuid(thread));
	wire_end(events, out, 1);
	wire_end(defaults, out, 1);
	writer_end(writer, out, LENGTH_SIZE);
	return true;
}

static bool write_process(struct sdk_writer *writer, uint64_t now)
{
	uint8_t fields[PROCESS_DESCRIPTOR_ROOM];
	size_t size = (size_t)(tracetap_process_put(fields) - fields);
	uint8_t *body;
	uint8_t *out = begin_track(writer, size, now, tracetap_process_uuid, 0, &body);

	return out && end_track(writer, body,
				wire_put_bytes(out, FIELD_TrackDescriptor_process, fields, size));
}

static bool write_thread(const struct sdk_thread *thread, struct sdk_writer *writer, uint64_t now)
{
	struct span name = span_of_text(thread->name[0] ? thread->name : thread->kernel_name);
	uint8_t *body;
	uint8_t *out = begin_track(writer, name.size, now, thread_uuid(thread),
				   tracetap_process_uuid, &body);

	if (!out)
		return false;
	if (thread->flags & TRACETAP_THREAD_UNMERGED)
		out = wire_put_number(out,
				      FIELD_TrackDescriptor_disallow_merging_with_system_tracks, 1);

	uint8_t *fields = wire_begin(out, FIELD_TrackDescriptor_thread, 1);
	out = wire_put_number(fields, FIELD_ThreadDescriptor_pid, (uint64_t)tracetap_process_pid());
	out = wire_put_number(out, FIELD_ThreadDescriptor_tid, (uint64_t)thread->tid);
	out = put_text(out, FIELD_ThreadDescriptor_thread_name, name);
	wire_end(fields, out, 1);
	return end_track(writer, body, out);
}

static bool write_owed_ends(struct sdk_writer *writer, uint64_t now)
{
	for (; writer->owed_ends > 0; writer->owed_ends--) {
		uint8_t *out = writer_begin(writer, SMALL_ROOM, 1, now);

		if (!out)
			return false;
		out = wire_put_number(out, FIELD_TracePacket_timestamp, writer->owed_end_ns);
		out = wire_put_number(out, FIELD_TracePacket_sequence_flags, SEQUENCE_NEEDS_STATE);

		uint8_t *body = wire_begin(out, FIELD_TracePacket_track_event, 1);
		out = wire_put_number(body, FIELD_TrackEvent_type, ENUM_TrackEvent_TYPE_SLICE_END);
		wire_end(body, out, 1);
		writer_end(writer, out, 1);
	}
	return true;
}

/* Brings a writer up to date with the recording in its slot and the thread that holds it. */
static void adopt(struct sdk_thread *thread, unsigned slot)
{
	const struct sdk_recording *recording = &tracetap_recordings[slot];
	struct sdk_writer *writer = &thread->writers[slot];

	if (writer->recording_serial != recording->serial) {
		memset(writer, 0, offsetof(struct sdk_writer, declared_count));
		writer->pool = recording->pool;
		writer->recording_serial = recording->serial;
		writer->buffer = recording->buffer;
		writer->id = thread_writer_id(thread->index, slot);
	}
	if (writer->thread_serial != thread->serial) {
		writer->thread_serial = thread->serial;
		writer->unwritten_begins = 0;
		writer->owed_ends = 0;
		tracetap_thread_read_name(thread);
	}
}

bool tracetap_tracks_restart(struct sdk_thread *thread, unsigned slot, uint64_t now)
{
	uint32_t epoch = __atomic_load_n(&tracetap_recordings[slot].epoch, __ATOMIC_ACQUIRE);
	struct sdk_writer *writer = &thread->writers[slot];

	adopt(thread, slot);
	do {
		if (!write_clear(thread, writer, now))
			return false;
	} while (writer->loss != LOSS_NONE);

	if (writer->declared_count)
		memset(writer->declared, 0, sizeof(writer->declared));
	writer->declared_count = 0;
	writer->last_iid = 0;
	writer->epoch = epoch;
	return write_process(writer, now) && write_thread(thread, writer, now) &&
	       write_owed_ends(writer, now);
}

static uint8_t *put_counter(uint8_t *out, const struct sdk_event *event)
{
	const struct tracetap_track *track = event->track;
	uint8_t *body = wire_begin(out, FIELD_TrackDescriptor_counter, LENGTH_SIZE);

	out = put_text(body, FIELD_CounterDescriptor_categories,
		       clip(event->category->name, MAX_CATEGORY_NAME));
	if (track->unit)
		out = wire_put_number(out,
				      track->unit & BUILT_IN_COUNTER ? FIELD_CounterDescriptor_type
								     : FIELD_CounterDescriptor_unit,
				      track->unit % BUILT_IN_COUNTER);
	else if (track->unit_name)
		out = put_text(out, FIELD_CounterDescriptor_unit_name,
			       clip(track->unit_name, MAX_UNIT_NAME));
	if (track->multiplier > 1)
		out = wire_put_number(out, FIELD_CounterDescriptor_unit_multiplier,
				      (uint64_t)track->multiplier);
	if (event->counter == COUNTER_INCREMENTAL)
		out = wire_put_number(out, FIELD_CounterDescriptor_is_incremental, 1);
	wire_end(body, out, LENGTH_SIZE);
	return out;
}

static bool write_track(struct sdk_writer *writer, uint64_t uuid, uint64_t parent_uuid,
			struct span name, const struct sdk_event *counter, uint64_t now)
{
	uint8_t *body;
	uint8_t *out = begin_track(writer, name.size + MAX_CATEGORY_NAME + MAX_UNIT_NAME, now, uuid,
				   parent_uuid, &body);

	if (!out)
		return false;
	if (name.size)
		out = put_text(out, FIELD_TrackDescriptor_name, name);
	return end_track(writer, body, counter ? put_counter(out, counter) : out);
}

/* Moves `use` from a track's parent to the track. `counter` is NULL unless it is a counter's. */
static bool descend(struct sdk_writer *writer, const struct tracetap_track *track,
		    const struct sdk_event *counter, uint64_t now, struct track_use *use)
{
	struct span name = clip(track->name, MAX_NAME);
	uint64_t parent_uuid = use->uuid;
	bool is_new;

	use->uuid = track_uuid(parent_uuid ?: KEY_OF_GLOBAL_TRACK, name, track,
			       counter ? counter->counter : COUNTER_NONE,
			       counter ? counter->category : NULL);
	use->declared = writer_declare(writer, use->uuid, &is_new);
	return LIKELY(!is_new) || write_track(writer, use->uuid, parent_uuid, name, counter, now);
}

bool tracetap_tracks_use(const struct sdk_thread *thread, struct sdk_writer *writer,
			 const struct sdk_event *event, uint64_t now, struct track_use *use)
{
	const struct tracetap_track *line[MAX_TRACK_DEPTH];
	int depth = 1;

	line[0] = event->track;
	for (; depth < MAX_TRACK_DEPTH && line[depth - 1]->parent; depth++)
		line[depth] = line[depth - 1]->parent;

	const struct tracetap_track *root = line[depth - 1];
	*use = (struct track_use){ 0 };
	if (root->scope != TRACETAP_SCOPE_GLOBAL) {
		use->uuid = root->scope == TRACETAP_SCOPE_THREAD ? thread_uuid(thread)
								 : tracetap_process_uuid;
		if (!root->name && !root->id && !(depth == 1 && event->counter))
			depth--;
	}
	while (depth-- > 0)
		if (!descend(writer, line[depth], depth == 0 && event->counter ? event : NULL, now,
			     use))
			return false;
	return true;
}
