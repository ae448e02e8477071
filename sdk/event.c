#include "sdk/event.h"

#include "base/clock.h"
#include "sdk/categories.h"
#include "sdk/keys.h"
#include "sdk/options.h"
#include "sdk/tracks.h"

#define FIXED_ROOM 80	 /* for an event's fields of bounded size */
#define INTERNED_ROOM 16 /* for an interned string, apart from its text */
#define KEYS_PER_EVENT (MAX_TRACK_DEPTH + 2)

_Static_assert(FIXED_ROOM + 2 * INTERNED_ROOM + MAX_NAME + MAX_CATEGORY_NAME + OPTIONS_MAX_ROOM <=
		       POOL_MAX_PACKET,
	       "any event fits in a chunk");

struct interned {
	uint64_t iid;
	struct span text; /* data is NULL unless this packet has to carry it */
};

static inline struct interned intern(struct writer *writer, uint64_t key, bool *is_new)
{
	struct declared *declared = writer_declare(writer, key, is_new);

	if (*is_new)
		declared->value = ++writer->last_iid;
	return (struct interned){ .iid = declared->value };
}

/* EventName and EventCategory have the same fields. */
static uint8_t *put_entry(uint8_t *out, uint32_t table, struct interned entry)
{
	if (!entry.text.data)
		return out;

	uint8_t *body = wire_begin(out, table, 2);
	out = put_text(wire_put_number(body, FIELD_EventName_iid, entry.iid), FIELD_EventName_name,
		       entry.text);
	wire_end(body, out, 2);
	return out;
}

static uint8_t *put_interned(uint8_t *out, struct interned category, struct interned name)
{
	uint8_t *body = wire_begin(out, FIELD_TracePacket_interned_data, 2);

	out = put_entry(body, FIELD_InternedData_event_categories, category);
	out = put_entry(out, FIELD_InternedData_event_names, name);
	wire_end(body, out, 2);
	return out;
}

/* A sequence's deltas add up to the total, however many threads add to it. */
static uint8_t *put_value(uint8_t *out, const struct event *event, struct declared *track)
{
	uint64_t value = event->value;

	if (event->counter == COUNTER_DOUBLE)
		return wire_put_fixed64(out, FIELD_TrackEvent_double_counter_value, value);
	if (event->counter == COUNTER_INCREMENTAL) {
		value -= track->value;
		track->value = event->value;
	}
	return wire_put_number(out, FIELD_TrackEvent_counter_value, value);
}

static inline bool is_current(const struct thread *thread, unsigned slot)
{
	const struct writer *writer = &thread->writers[slot];

	return writer->epoch ==
		       __atomic_load_n(&tracetap_recordings[slot].epoch, __ATOMIC_RELAXED) &&
	       writer->thread_serial == thread->serial &&
	       writer->declared_count <= WRITER_KEY_LIMIT - KEYS_PER_EVENT;
}

static inline bool write_packet(struct thread *thread, unsigned slot, const struct event *event,
				const struct options *options, uint64_t now)
{
	const struct recording *recording = &tracetap_recordings[slot];
	struct writer *writer = &thread->writers[slot];
	struct track_use track = { 0 };
	struct interned category = { 0 };
	struct interned name = { 0 };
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
	out = wire_put_number(out, FIELD_TracePacket_timestamp,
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
		out = wire_put_number(out, FIELD_TrackEvent_track_uuid, track.uuid);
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

/* An end is left out if its begin was lost, and made up for later if only the end was. */
static inline void write_paired(struct thread *thread, unsigned slot, const struct event *event,
				const struct options *options, uint64_t now)
{
	struct writer *writer = &thread->writers[slot];
	bool ready = LIKELY(is_current(thread, slot)) || tracetap_tracks_restart(thread, slot, now);
	bool begins = !event->track && event->type == TRACETAP_TYPE_BEGIN;
	bool ends = !event->track && event->type == TRACETAP_TYPE_END;
	bool skips = event->type == EVENT_DESCRIPTORS_ONLY;

	if (ends) {
		skips = writer->unwritten_begins & 1;
		writer->unwritten_begins >>= 1;
	}
	if (UNLIKELY(skips))
		return;

	bool written = ready && write_packet(thread, slot, event, options, now);
	if (begins)
		writer->unwritten_begins = writer->unwritten_begins << 1 | !written;
	if (UNLIKELY(ends && !written)) {
		writer->owed_ends++;
		writer->owed_end_ns = now;
	}
}

static void note_interruption(struct thread *thread)
{
	__atomic_store_n(&thread->interrupted, false, __ATOMIC_RELAXED);
	SLOT_FOR_EACH(slot, recordings_live())
		tracetap_writer_note_loss(&thread->writers[slot]);
}

void tracetap_event_write(const struct event *event, uint32_t slots)
{
	static const struct options no_options;
	const struct options *options = &no_options;
	struct thread *thread = tracetap_thread_self;
	struct options given;
	struct event moved;

	if (!(slots & recordings_live()))
		return;
	if (UNLIKELY(!thread))
		thread = tracetap_thread_attach();
	if (!thread || !thread_enter(thread))
		return;
	if (event->options && event->options->kind != TRACETAP_OPTION_DONE) {
		tracetap_options_read(event->options, &given);
		options = &given;
		if (given.track && !event->track) {
			moved = *event;
			moved.track = given.track;
			event = &moved;
		}
	}

	uint64_t now = clock_boot_ns();
	for (slots &= recordings_live(); slots;) {
		unsigned slot = (unsigned)__builtin_ctz(slots);

		write_paired(thread, slot, event, options, now);
		slots &= ~__atomic_load_n(&tracetap_recordings[slot].twins, __ATOMIC_RELAXED);
	}
	if (UNLIKELY(__atomic_load_n(&thread->interrupted, __ATOMIC_RELAXED)))
		note_interruption(thread);
	thread_leave(thread);
}
