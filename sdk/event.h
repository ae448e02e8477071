/* One event, as a macro gave it. */
#pragma once

#include <tracetap/track_event.h>

#include "protos/wire.h"

#define EVENT_DESCRIPTORS_ONLY ENUM_TrackEvent_TYPE_UNSPECIFIED

enum counter_kind {
	COUNTER_NONE,
	COUNTER_INT,
	COUNTER_DOUBLE,
	COUNTER_INCREMENTAL,
};

struct sdk_event {
	uint32_t type; /* a TrackEvent.Type */
	enum counter_kind counter;
	const struct tracetap_category *category;
	const char *name;
	const struct tracetap_track *track; /* NULL for the thread's */
	const struct tracetap_option *options;
	uint64_t value; /* a counter's integer, total, or the bits of its double */
};

/* Always the long way, which is one copy of the code. `slots` may name recordings that are not
 * live. */
void tracetap_event_write(const struct sdk_event *event, uint32_t slots);
/* Declares the process and the calling thread wherever a new clear has been asked for. */
void tracetap_write_descriptors(void);
