/* An event's options: its track, its time, its flows and its arguments. */
#pragma once

#include "sdk/event.h"

struct options {
	const struct tracetap_option *list;
	const struct tracetap_track *track;
	uint64_t timestamp;
	uint32_t clock;	    /* a BuiltinClock; 0 if the event happens now */
	size_t room;	    /* for what tracetap_options_put() writes */
	size_t string_room; /* the part of that for string values */
};

#define OPTIONS_MAX_ROOM 2600

void tracetap_options_read(const struct tracetap_option *list, struct options *options);
/* Writes TrackEvent fields. */
uint8_t *tracetap_options_put(const struct options *options, bool with_arguments, uint8_t *out);
/* Both steps in one pass. NULL if the options give a time, or do not fit before `limit`. */
uint8_t *tracetap_options_put_short(const struct tracetap_option *list, uint8_t *out,
				    const uint8_t *limit, const struct tracetap_track **track);
