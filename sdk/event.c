#include "sdk/fast_path.h"

#include "sdk/categories.h"

#define FIXED_ROOM 80	 /* for an event's fields of bounded size */
#define INTERNED_ROOM 16 /* for an interned string, apart from its text */
#define KEYS_PER_EVENT (MAX_TRACK_DEPTH + 2)

_Static_assert(FIXED_ROOM + 2 * INTERNED_ROOM + MAX_NAME + MAX_CATEGORY_NAME + OPTIONS_MAX_ROOM <=
		       POOL_MAX_PACKET,
	       "any event fits in a chunk");

struct interned_name {
	uint64_t iid;
	struct span text; /* data is NULL unless this packet has to carry it */
};

static inline struct interned_name intern(struct sdk_writer *writer, uint64_t key, bool *is_new)
{
	struct declared *declared = writer_declare(writer, key, is_new);

	if (*is_new)
		declared->value = ++writer->last_iid;
	return (struct interned_name){ .iid = declared->value };
}

/* EventName and EventCategory have the same fields. */
static uint8_t *put_entry(uint8_t *out, uint32_t table, struct interned_name entry)
{
	if (!entry.text.data)
		return out;

	uint8_t *body = wire_begin(out, table, 2);
	out = put_text(wire_put_number(body, FIELD_EventName_iid, entry.iid), FIELD_EventName_name,
		       entry.text);
	wire_end(body, out, 2);
	return out;
}

static uint8_t *put_interned(uint8_t *out, struct interned_name category, struct interned_name name)
{
	uint8_t *body = wire_begin(out, FIELD_TracePacket_interned_data, 2);

	out = put_entry(body, FIELD_InternedData_event_categories, category);
	out = put_entry(out, FIELD_InternedData_event_names, name);
	wire_end(body, out, 2);
	return out;
}

static bool write_packet(struct sdk_thread *thread, unsigned slot, const struct sdk_event *event,
			 const struct sdk_options *options, uint64_t now)
{
	const struct sdk_recording *recording = &tracetap_recordings[slot];
	struct sdk_writer *writer = &thread->writers[slot];
	struct track_use track = { 0 };
	struct interned_name category = { 0 };
	struct interned_name name = { 0 };
	size_t room = FIXED_ROOM + options->room;
	bool is_new;

	if (event->track && !tracetap_tracks_use(thread, writer, event, now, &track))
		return false;
	if (event->type == TRACETAP_TYPE_BEGIN || event->type == TRACETAP_TYPE_INSTANT) {
		struct span text = clip(event->name, MAX_NAME);

		name = intern(writer, key_mix_text(KEY_OF_NAME, text), &is_new);
		if (UNLIKELY(is_new)) {
			name.text = text;
			room += INTERNED_ROOM + text.size;
		}
		category = intern(writer, event->category->key_, &is_new);
		if (UNLIKELY(is_new)) {
			category.text = clip(event->category->name, MAX_CATEGORY_NAME);
			room += INTERNED_ROOM + category.text.size;
		}
	}

	size_t length_size = room < 0x80 ? 1 : 2;
	uint8_t *out = writer_begin(writer, room, length_size, now);
	if (!out)
		return false;
	out = put_large_number(out, FIELD_TracePacket_timestamp,
			       options->clock ? options->timestamp : now);
	if (options->clock)
		out = wire_put_number(out, FIELD_TracePacket_timestamp_clock_id, options->clock);
	out = wire_put_number(out, FIELD_TracePacket_sequence_flags, SEQUENCE_NEEDS_STATE);
	if (UNLIKELY(name.text.data || category.text.data))
		out = put_interned(out, category, name);

	uint8_t *body = wire_begin(out, FIELD_TracePacket_track_event, length_size);
	out = wire_put_number(body, FIELD_TrackEvent_type, event->type);
	if (name.iid) {
		out = wire_put_number(out, FIELD_TrackEvent_category_iids, category.iid);
		out = wire_put_number(out, FIELD_TrackEvent_name_iid, name.iid);
	}
	if (event->track) {
		out = put_large_number(out, FIELD_TrackEvent_track_uuid, track.uuid);
		if (event->counter)
			out = put_value(out, event, track.declared);
	} else if (UNLIKELY(recording->samples_thread_time) && !options->clock) {
		out = wire_put_number(out, FIELD_TrackEvent_thread_time_absolute_us,
				      clock_ns(CLOCK_THREAD_CPUTIME_ID) / NS_PER_US);
	}
	if (options->room)
		out = tracetap_options_put(options, !recording->drops_arguments, out);
	wire_end(body, out, length_size);
	writer_end(writer, out, length_size);
	return true;
}

static void count_drop(unsigned slot, bool is_dropped)
{
	if (UNLIKELY(is_dropped))
		__atomic_add_fetch(&tracetap_recordings[slot].dropped, 1, __ATOMIC_RELAXED);
}

/* An end is left out if its begin was lost, and made up for later if only the end was. */
static void write_paired(struct sdk_thread *thread, unsigned slot, const struct sdk_event *event,
			 const struct sdk_options *options, uint64_t now)
{
	struct sdk_writer *writer = &thread->writers[slot];
	bool is_in_gap = writer->loss != LOSS_NONE;
	bool ready = (is_current(thread, slot) &&
		      writer->declared_count <= WRITER_KEY_LIMIT - KEYS_PER_EVENT) ||
		     tracetap_tracks_restart(thread, slot, now);
	bool begins = !event->track && event->type == TRACETAP_TYPE_BEGIN;
	bool ends = !event->track && event->type == TRACETAP_TYPE_END;
	bool skips = event->type == EVENT_DESCRIPTORS_ONLY;

	if (ends) {
		skips = writer->unwritten_begins & 1;
		writer->unwritten_begins >>= 1;
	}
	if (UNLIKELY(skips)) {
		count_drop(slot, ends);
		return;
	}

	bool written = ready && write_packet(thread, slot, event, options, now);
	count_drop(slot, !written && !ends && is_in_gap);
	if (begins)
		writer->unwritten_begins = writer->unwritten_begins << 1 | !written;
	if (UNLIKELY(ends && !written)) {
		writer->owed_ends++;
		writer->owed_end_ns = now;
	}
}

static void write_any(struct sdk_thread *thread, unsigned slot, const struct sdk_event *event,
		      uint64_t now)
{
	struct sdk_options options = { 0 };
	struct sdk_event moved;

	if (event->options)
		tracetap_options_read(event->options, &options);
	if (options.track && !event->track) {
		moved = *event;
		moved.track = options.track;
		event = &moved;
	}
	write_paired(thread, slot, event, &options, now);
}

static void note_interruption(struct sdk_thread *thread)
{
	__atomic_store_n(&thread->interrupted, false, __ATOMIC_RELAXED);
	SLOT_FOR_EACH(slot, recordings_live())
		tracetap_writer_note_loss(&thread->writers[slot]);
}

void tracetap_event_finish(struct sdk_thread *thread, const struct sdk_event *event, uint32_t slots,
			   uint64_t now)
{
	for (; slots; slots = without_first_trace(slots))
		write_any(thread, (unsigned)__builtin_ctz(slots), event, now);
	if (__atomic_load_n(&thread->interrupted, __ATOMIC_RELAXED))
		note_interruption(thread);
}

void tracetap_event_write(const struct sdk_event *event, uint32_t slots)
{
	struct sdk_thread *thread = event_enter(slots);

	if (!thread)
		return;
	tracetap_event_finish(thread, event, slots & recordings_live(), clock_boot_ns());
	thread_leave(thread);
}

void tracetap_write_descriptors(void)
{
	tracetap_event_write(&(struct sdk_event){ .type = EVENT_DESCRIPTORS_ONLY }, UINT32_MAX);
}
