/*
 * The way in for every event, and the whole way for most: small ones whose name and track the
 * sequence already knows. Each function of the API gets a copy, cut down to its kind of event.
 */
#pragma once

#include "base/clock.h"
#include "protos/varint.h"
#include "sdk/options.h"
#include "sdk/tracks.h"

#define SHORT_ROOM 128 /* for a packet whose length takes one byte, and that byte */
#define LAST_ROOM 40   /* for a track's uuid, a counter's value, the time and the flags */

/* wire_put_number() without its loop, for times and uuids. It may spill into 7 further bytes. */
TRACETAP_INLINE_ uint8_t *put_large_number(uint8_t *out, uint32_t number, uint64_t value)
{
	return put_varint(wire_put_tag(out, number, WIRE_VARINT), value);
}

/* A sequence's deltas add up to the total, however many threads add to it. */
TRACETAP_INLINE_ uint8_t *put_value(uint8_t *out, const struct sdk_event *event,
				    struct declared *track)
{
	uint64_t value = event->value;

	if (event->counter == COUNTER_DOUBLE)
		return put_word(out, FIELD_TrackEvent_double_counter_value, value);
	if (event->counter == COUNTER_INCREMENTAL) {
		value -= track->value;
		track->value = event->value;
	}
	return wire_put_number(out, FIELD_TrackEvent_counter_value, value);
}

TRACETAP_INLINE_ bool is_current(const struct sdk_thread *thread, unsigned slot)
{
	const struct sdk_writer *writer = &thread->writers[slot];

	return writer->epoch ==
		       __atomic_load_n(&tracetap_recordings[slot].epoch, __ATOMIC_RELAXED) &&
	       writer->thread_serial == thread->serial;
}

TRACETAP_INLINE_ uint8_t *put_known_name(uint8_t *out, struct sdk_writer *writer,
					 const struct sdk_event *event)
{
	uint64_t key = key_mix_text(KEY_OF_NAME, clip(event->name, MAX_NAME));
	uint64_t name = writer_find(writer, key)->value;
	uint64_t category = writer_find(writer, event->category->key_)->value;

	if (UNLIKELY(!name || !category))
		return NULL;
	out = wire_put_number(out, FIELD_TrackEvent_category_iids, category);
	return wire_put_number(out, FIELD_TrackEvent_name_iid, name);
}

TRACETAP_INLINE_ uint8_t *put_known_track(uint8_t *out, struct sdk_writer *writer,
					  const struct sdk_event *event,
					  const struct tracetap_track *track)
{
	if (track->parent || track->scope != TRACETAP_SCOPE_PROCESS || !track->name)
		return NULL;

	uint64_t uuid = track_uuid(tracetap_process_uuid, clip(track->name, MAX_NAME), track,
				   event->counter, event->category);
	struct declared *declared = writer_find(writer, uuid);
	if (UNLIKELY(!declared->key))
		return NULL;
	out = put_large_number(out, FIELD_TrackEvent_track_uuid, uuid);
	return event->counter ? put_value(out, event, declared) : out;
}

/* Writes the same fields as the long way, or changes nothing and returns false. */
TRACETAP_INLINE_ bool write_known(struct sdk_thread *thread, unsigned slot,
				  const struct sdk_event *event, uint64_t now)
{
	const struct sdk_recording *recording = &tracetap_recordings[slot];
	struct sdk_writer *writer = &thread->writers[slot];
	const struct tracetap_track *track = NULL;
	const uint32_t type = event->type;

	if (UNLIKELY(!is_current(thread, slot) || recording->samples_thread_time ||
		     writer->unwritten_begins || !writer_has_room(writer, SHORT_ROOM)))
		return false;

	uint8_t *start = writer->cursor;
	uint8_t *body = wire_begin(start + 1, FIELD_TracePacket_track_event, 1);
	uint8_t *out = wire_put_number(body, FIELD_TrackEvent_type, type & 0x7f);

	if (type == TRACETAP_TYPE_BEGIN || type == TRACETAP_TYPE_INSTANT)
		out = put_known_name(out, writer, event);
	if (event->options && event->options->kind != TRACETAP_OPTION_DONE && out)
		out = recording->drops_arguments || event->counter
			      ? NULL
			      : options_put_short(event->options, out,
						  start + SHORT_ROOM - LAST_ROOM, &track);
	track = event->track ?: track;
	if (track && out)
		out = put_known_track(out, writer, event, track);
	if (UNLIKELY(!out))
		return false;
	wire_end(body, out, 1);
	/* Late, so that the above overlaps the clock read. The recorder's fast path expects it. */
	out = put_large_number(out, FIELD_TracePacket_timestamp, now);
	out = wire_put_number(out, FIELD_TracePacket_sequence_flags, SEQUENCE_NEEDS_STATE);
	writer_end(writer, out, 1);
	return true;
}

TRACETAP_INLINE_ uint32_t without_first_trace(uint32_t slots)
{
	return slots &
	       ~__atomic_load_n(&tracetap_recordings[__builtin_ctz(slots)].twins, __ATOMIC_RELAXED);
}

/* Writes the event into each trace of `slots` the long way. After thread_enter(). */
void tracetap_event_finish(struct sdk_thread *thread, const struct sdk_event *event, uint32_t slots,
			   uint64_t now);

/* NULL if the thread cannot write now. */
TRACETAP_INLINE_ struct sdk_thread *event_enter(uint32_t slots)
{
	struct sdk_thread *thread = tracetap_thread_self;

	if (UNLIKELY(!thread) && slots & recordings_live())
		thread = tracetap_thread_attach();
	return LIKELY(thread && thread_enter(thread)) ? thread : NULL;
}

/* `slots` may name recordings that are not live. */
TRACETAP_INLINE_ void event_write(struct sdk_event event, uint32_t slots)
{
	struct sdk_thread *thread = event_enter(slots);

	if (UNLIKELY(!thread))
		return;

	uint64_t now = clock_boot_ns();
	slots &= recordings_live();
	if (LIKELY(slots && write_known(thread, (unsigned)__builtin_ctz(slots), &event, now)))
		slots = without_first_trace(slots);
	if (UNLIKELY(slots || __atomic_load_n(&thread->interrupted, __ATOMIC_RELAXED))) {
		struct sdk_event copy = event; /* so that the original can stay in registers */

		tracetap_event_finish(thread, &copy, slots, now);
	}
	thread_leave(thread);
}
