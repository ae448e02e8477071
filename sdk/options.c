#include "sdk/options.h"

#include <time.h>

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

void tracetap_options_read(const struct tracetap_option *list, struct sdk_options *options)
{
	*options = (struct sdk_options){ .list = list };
	for (int i = 0; list[i].kind != TRACETAP_OPTION_DONE; i++) {
		const struct tracetap_option *option = &list[i];

		if (option->kind == TRACETAP_OPTION_TRACK) {
			options->track = option->value.track;
		} else if (option->kind == TRACETAP_OPTION_TIME) {
			options->clock = builtin_clock(option->detail);
			options->timestamp = option->value.number;
		} else if (i < MAX_OPTIONS) {
			options->room +=
				OPTION_ROOM + (option->key ? strnlen(option->key, MAX_KEY) : 0);
			if (option->kind == TRACETAP_OPTION_STRING && option->value.text)
				options->string_room +=
					strnlen(option->value.text, OPTIONS_MAX_ROOM);
		}
	}
	options->string_room = MIN(options->string_room, OPTIONS_MAX_ROOM - options->room);
	options->room += options->string_room;
}

uint8_t *tracetap_options_put(const struct sdk_options *options, bool with_arguments, uint8_t *out)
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
		case TRACETAP_OPTION_BOOL:
		case TRACETAP_OPTION_UINT:
		case TRACETAP_OPTION_POINTER:
			if (with_arguments && option->key && *option->key) {
				struct span text = text_of(option, string_room);

				string_room -= text.size;
				out = put_argument(out, option, clip(option->key, MAX_KEY), text,
						   2);
			}
			break;
		default:
			break;
		}
	}
	return out;
}
