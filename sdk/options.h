/* An event's options: its track, its time, its flows and its arguments. */
#pragma once

#include <endian.h>

#include "sdk/event.h"
#include "sdk/keys.h"
#include "sdk/process.h"

#define MAX_OPTIONS 16
#define MAX_KEY 64
#define OPTION_ROOM 20 /* for a flow, or for an argument without its strings */

struct sdk_options {
	const struct tracetap_option *list;
	const struct tracetap_track *track;
	uint64_t timestamp;
	uint32_t clock;	    /* a BuiltinClock; 0 if the event happens now */
	size_t room;	    /* for what tracetap_options_put() writes */
	size_t string_room; /* the part of that for string values */
};

#define OPTIONS_MAX_ROOM 2600

void tracetap_options_read(const struct tracetap_option *list, struct sdk_options *options);
/* Writes TrackEvent fields. */
uint8_t *tracetap_options_put(const struct sdk_options *options, bool with_arguments, uint8_t *out);

/* wire_put_fixed64() as one store. */
TRACETAP_INLINE_ uint8_t *put_word(uint8_t *out, uint32_t number, uint64_t value)
{
	value = htole64(value);
	return mempcpy(wire_put_tag(out, number, WIRE_FIXED64), &value, sizeof(value));
}

TRACETAP_INLINE_ uint8_t *put_flow(uint8_t *out, const struct tracetap_option *option)
{
	uint64_t id = option->value.number;

	if (option->detail != TRACETAP_SCOPE_GLOBAL)
		id ^= tracetap_process_uuid;
	if (option->kind == TRACETAP_OPTION_FLOW)
		return put_word(out, FIELD_TrackEvent_flow_ids, id);
	return put_word(out, FIELD_TrackEvent_terminating_flow_ids, id);
}

static inline uint8_t unsigned_field(enum tracetap_option_kind kind)
{
	if (kind == TRACETAP_OPTION_BOOL)
		return FIELD_DebugAnnotation_bool_value;
	return kind == TRACETAP_OPTION_UINT ? FIELD_DebugAnnotation_uint_value
					    : FIELD_DebugAnnotation_pointer_value;
}

TRACETAP_INLINE_ uint8_t *put_argument(uint8_t *out, const struct tracetap_option *option,
				       struct span key, struct span text, size_t length_size)
{
	uint8_t *body = wire_begin(out, FIELD_TrackEvent_debug_annotations, length_size);

	out = put_text(body, FIELD_DebugAnnotation_name, key);
	if (option->kind == TRACETAP_OPTION_INT)
		out = wire_put_number(out, FIELD_DebugAnnotation_int_value, option->value.number);
	else if (option->kind == TRACETAP_OPTION_STRING)
		out = put_text(out, FIELD_DebugAnnotation_string_value, text);
	else if (option->kind == TRACETAP_OPTION_DOUBLE)
		out = put_word(out, FIELD_DebugAnnotation_double_value, option->value.number);
	else
		out = wire_put_number(out, unsigned_field(option->kind), option->value.number);
	wire_end(body, out, length_size);
	return out;
}

TRACETAP_INLINE_ struct span text_of(const struct tracetap_option *option, size_t limit)
{
	return clip(option->kind == TRACETAP_OPTION_STRING ? option->value.text : NULL, limit);
}

/*
 * Both steps in one pass. NULL if the options give a time, or do not fit before `limit`, which is
 * less than 128 bytes away.
 */
TRACETAP_INLINE_ uint8_t *options_put_short(const struct tracetap_option *list, uint8_t *out,
					    const uint8_t *limit,
					    const struct tracetap_track **track)
{
	for (const struct tracetap_option *option = list; option->kind; option++) {
		if (option->kind == TRACETAP_OPTION_TRACK) {
			*track = option->value.track;
		} else if (limit - out < OPTION_ROOM || option >= list + MAX_OPTIONS) {
			return NULL;
		} else if (option->kind == TRACETAP_OPTION_FLOW ||
			   option->kind == TRACETAP_OPTION_FLOW_END) {
			out = put_flow(out, option);
		} else {
			struct span key = clip(option->key, MAX_KEY);
			struct span text = text_of(option, OPTIONS_MAX_ROOM);

			if (option->kind < TRACETAP_OPTION_INT ||
			    option->kind > TRACETAP_OPTION_POINTER || !key.size ||
			    OPTION_ROOM + key.size + text.size > (size_t)(limit - out))
				return NULL;
			out = put_argument(out, option, key, text, 1);
		}
	}
	return out;
}
