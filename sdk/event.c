#include "sdk/event.h"

#include "base/clock.h"
#include "sdk/categories.h"
#include "sdk/keys.h"
#include "sdk/options.h"
#include "sdk/process.h"
#include "sdk/tracks.h"

#define FIXED_ROOM 80	 /* for an event's fields of bounded size */
#define INTERNED_ROOM 16 /* for an interned string, apart from its text */
#define SHORT_ROOM 128	 /* for a packet whose length takes one byte, and that byte */
#define TRACK_ROOM 32	 /* for a track's uuid and a counter's value */
#define KEYS_PER_EVENT (MAX_TRACK_DEPTH + 2)

_Static_assert(FIXED_ROOM + 2 * INTERNED_ROOM + MAX_NAME + MAX_CATEGORY_NAME + OPTIONS_MAX_ROOM <=
		       POOL_MAX_PACKET,
	       "any event fits in a chunk");

/* wire_put_number() without its loop, for times and uuids. It may spill into 7 further bytes. */
static inline __attribute__((always_inline)) uint8_t *
put_large_number(uint8_t *out, uint32_t number, uint64_t value)
{
	const uint64_t more = UINT64_C(0x8080808080808080);
	uint64_t word = (value & 0xfffffff) | (value << 4 & UINT64_C(0x0fffffff00000000));

	word = (word & UINT64_C(0x00003fff00003fff)) | (word << 2 & UINT64_C(0x3fff00003fff0000));
	word = (word & UINT64_C(0x007f007f007f007f)) | (word << 1 & UINT64_C(0x7f007f007f007f00));
	out = wire_put_tag(out, number, WIRE_VARINT);
	if (value >> 56) {
		word |= more;
		return wire_put_varint(mempcpy(out, &word, sizeof(word)), value >> 56);
	}

	unsigned last = (unsigned)(63 - __builtin_clzll(word | 1)) / 8;
	word |= more & ((UINT64_C(1) << 8 * last) - 1);
	memcpy(out, &word, sizeof(word));
	return out + last + 1;
}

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
static inline uint8_t *put_value(uint8_t *out, const struct event *event, struct declared *track)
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
	       writer->thread_serial == thread->serial;
}

static bool write_packet(struct thread *thread, unsigned slot, const struct event *event,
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

/* An end is left out if its begin was lost, and made up for later if only the end was. */
static void write_paired(struct thread *thread, unsigned slot, const struct event *event,
			 const struct options *options, uint64_t now)
{
	struct writer *writer = &thread->writers[slot];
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

static bool has_options(const struct event *event)
{
	return event->options && event->options->kind != TRACETAP_OPTION_DONE;
}

__attribute__((noinline)) static void write_any(struct thread *thread, unsigned slot,
						const struct event *event, uint64_t now)
{
	struct options options = { 0 };
	struct event moved;

	if (has_options(event))
		tracetap_options_read(event->options, &options);
	if (options.track && !event->track) {
		moved = *event;
		moved.track = options.track;
		event = &moved;
	}
	write_paired(thread, slot, event, &options, now);
}

static inline uint8_t *put_known_name(uint8_t *out, struct writer *writer,
				      const struct event *event)
{
	uint64_t key = key_mix_text(KEY_OF_NAME, clip(event->name, MAX_NAME));
	uint64_t name = writer_find(writer, key)->value;
	uint64_t category = writer_find(writer, event->category->key_)->value;

	if (UNLIKELY(!name || !category))
		return NULL;
	out = wire_put_number(out, FIELD_TrackEvent_category_iids, category);
	return wire_put_number(out, FIELD_TrackEvent_name_iid, name);
}

static inline uint8_t *put_known_track(uint8_t *out, struct writer *writer,
				       const struct event *event,
				       const struct tracetap_track *track)
{
	if (track->parent || track->scope != TRACETAP_SCOPE_PROCESS || !track->name)
		return NULL;

	uint64_t uuid = track_uuid(tracetap_process_uuid(), clip(track->name, MAX_NAME), track,
				   event->counter ? event : NULL);
	struct declared *declared = writer_find(writer, uuid);
	if (UNLIKELY(!declared->key))
		return NULL;
	out = put_large_number(out, FIELD_TrackEvent_track_uuid, uuid);
	return event->counter ? put_value(out, event, declared) : out;
}

/*
 * A short cut for most events: small ones whose name and track the sequence already knows. It
 * writes the same fields as write_any(), or changes nothing and returns false.
 */
static inline bool write_known(struct thread *thread, unsigned slot, const struct event *event,
			       uint64_t now)
{
	struct writer *writer = &thread->writers[slot];
	const struct tracetap_track *track = NULL;
	const uint32_t type = event->type;

	if (UNLIKELY(type == EVENT_DESCRIPTORS_ONLY || !is_current(thread, slot) ||
		     tracetap_recordings[slot].samples_thread_time || writer->unwritten_begins ||
		     !writer_has_room(writer, SHORT_ROOM)))
		return false;

	uint8_t *out = put_large_number(writer->cursor + 1, FIELD_TracePacket_timestamp, now);
	out = wire_put_number(out, FIELD_TracePacket_sequence_flags, SEQUENCE_NEEDS_STATE);

	uint8_t *body = wire_begin(out, FIELD_TracePacket_track_event, 1);
	out = wire_put_number(body, FIELD_TrackEvent_type, type & 0x7f);
	if (type == TRACETAP_TYPE_BEGIN || type == TRACETAP_TYPE_INSTANT)
		out = put_known_name(out, writer, event);
	if (has_options(event) && out)
		out = tracetap_recordings[slot].drops_arguments
			      ? NULL
			      : tracetap_options_put_short(event->options, out,
							   writer->cursor + SHORT_ROOM - TRACK_ROOM,
							   &track);
	track = event->track ?: track;
	if (track && out)
		out = put_known_track(out, writer, event, track);
	if (UNLIKELY(!out))
		return false;
	wire_end(body, out, 1);
	writer_end(writer, out, 1);
	return true;
}

__attribute__((noinline)) static void note_interruption(struct thread *thread)
{
	__atomic_store_n(&thread->interrupted, false, __ATOMIC_RELAXED);
	SLOT_FOR_EACH(slot, recordings_live())
		tracetap_writer_note_loss(&thread->writers[slot]);
}

void tracetap_event_write(const struct event *event, uint32_t slots)
{
	struct thread *thread = tracetap_thread_self;

	if (UNLIKELY(!thread) && slots & recordings_live())
		thread = tracetap_thread_attach();
	if (!thread || !thread_enter(thread))
		return;

	uint64_t now = clock_boot_ns();
	for (slots &= recordings_live(); slots;) {
		unsigned slot = (unsigned)__builtin_ctz(slots);

		if (!write_known(thread, slot, event, now))
			write_any(thread, slot, event, now);
		slots &= ~__atomic_load_n(&tracetap_recordings[slot].twins, __ATOMIC_RELAXED);
	}
	if (UNLIKELY(__atomic_load_n(&thread->interrupted, __ATOMIC_RELAXED)))
		note_interruption(thread);
	thread_leave(thread);
}
