#include "sdk/options.h"

#include <time.h>

#include "sdk/keys.h"
#include "sdk/process.h"

#define MAX_OPTIONS 16
#define MAX_KEY 64
#define FIXED_ROOM 20 /* for a flow, or for an argument without its strings */

static uint32_t builtin_clock(int clock_id)
{
	switch (clock_id) {
	case CLOCK_BOOTTIME:
		return ENUM_BuiltinClock_BUILTIN_CLOCK_BOOTTIME;
	case CLOCK_MONOTONIC:
	case CLOCK_MONOTONIC_COARSE:
		return ENUM_BuiltinClock_BUILTIN_CLOCK_MONOTONIC;
	case CLOCK_MONOTONIC_RAW:
		return ENUM_BuiltinClock_BUILTIN_CLOCK_MONOTONIC_RAW;
	case CLOCK_REALTIME:
	case CLOCK_REALTIME_COARSE:
		return ENUM_BuiltinClock_BUILTIN_CLOCK_REALTIME;
	default:
		return 0;
	}
}

void tracetap_options_read(const struct tracetap_option *list, struct options *options)
{
	*options = (struct options){ .list = list };
	for (int i = 0; list[i].kind != TRACETAP_OPTION_DONE; i++) {
		const struct tracetap_option *option = &list[i];

		if (option->kind == TRACETAP_OPTION_TRACK) {
			options->track = option->value.track;
		} else if (option->kind == TRACETAP_OPTION_TIME) {
			options->clock = builtin_clock(option->detail);
			options->timestamp = option->value.number;
		} else if (i < MAX_OPTIONS) {
			options->room +=
				FIXED_ROOM + (option->key ? strnlen(option->key, MAX_KEY) : 0);
			if (option->kind == TRACETAP_OPTION_STRING && option->value.text)
				options->string_room +=
					strnlen(option->value.text, OPTIONS_MAX_ROOM);
		}
	}
	options->string_room = MIN(options->string_room, OPTIONS_MAX_ROOM - options->room);
	options->room += options->string_room;
}

static uint8_t *put_flow(uint8_t *out, const struct tracetap_option *option)
{
	uint64_t id = option->value.number;

	return wire_put_fixed64(
		out,
		option->kind == TRACETAP_OPTION_FLOW ? FIELD_TrackEvent_flow_ids
						     : FIELD_TrackEvent_terminating_flow_ids,
		option->detail == TRACETAP_SCOPE_GLOBAL ? id : id ^ tracetap_process_uuid());
}

static inline uint8_t *put_argument(uint8_t *out, const struct tracetap_option *option,
				    struct span key, struct span text)
{
	uint8_t *body = wire_begin(out, FIELD_TrackEvent_debug_annotations, 2);

	out = put_text(body, FIELD_DebugAnnotation_name, key);
	if (option->kind == TRACETAP_OPTION_INT) {
		out = wire_put_number(out, FIELD_DebugAnnotation_int_value, option->value.number);
	} else if (option->kind == TRACETAP_OPTION_DOUBLE) {
		out = wire_put_fixed64(out, FIELD_DebugAnnotation_double_value,
				       option->value.number);
	} else {
		out = put_text(out, FIELD_DebugAnnotation_string_value, text);
	}
	wire_end(body, out, 2);
	return out;
}

static struct span text_of(const struct tracetap_option *option, size_t limit)
{
	return clip(option->kind == TRACETAP_OPTION_STRING ? option->value.text : NULL, limit);
}

uint8_t *tracetap_options_put_short(const struct tracetap_option *list, uint8_t *out,
				    const uint8_t *limit, const struct tracetap_track **track)
{
	for (const struct tracetap_option *option = list; option->kind; option++) {
		if (option->kind == TRACETAP_OPTION_TRACK) {
			*track = option->value.track;
		} else if (limit - out < FIXED_ROOM || option - list >= MAX_OPTIONS) {
			return NULL;
		} else if (option->kind == TRACETAP_OPTION_FLOW ||
			   option->kind == TRACETAP_OPTION_FLOW_END) {
			out = put_flow(out, option);
		} else {
			struct span key = clip(option->key, MAX_KEY);
			struct span text = text_of(option, OPTIONS_MAX_ROOM);

			if (option->kind < TRACETAP_OPTION_INT ||
			    option->kind > TRACETAP_OPTION_STRING || !key.size ||
			    FIXED_ROOM + key.size + text.size > (size_t)(limit - out))
				return NULL;
			out = put_argument(out, option, key, text);
		}
	}
	return out;
}

uint8_t *tracetap_options_put(const struct options *options, bool with_arguments, uint8_t *out)
{
	size_t string_room = options->string_room;

	for (int i = 0; i < MAX_OPTIONS && options->list[i].kind != TRACETAP_OPTION_DONE; i++) {
		const struct tracetap_option *option = &options->list[i];

		switch (option->kind) {
		case TRACETAP_OPTION_FLOW:
		case TRACETAP_OPTION_FLOW_END:
			out = put_flow(out, option);
			break;
		case TRACETAP_OPTION_INT:
		case TRACETAP_OPTION_DOUBLE:
		case TRACETAP_OPTION_STRING:
			if (with_arguments && option->key && *option->key) {
				struct span text = text_of(option, string_room);

				string_room -= text.size;
				out = put_argument(out, option, clip(option->key, MAX_KEY), text);
			}
			break;
		default:
			break;
		}
	}
	return out;
}
