/*
 * Keeps out packets that would make Perfetto's importer give up on the whole file, or misread what
 * others wrote into it.
 */
#pragma once

#include "base/span.h"

/* How far the config relies on a producer. Each level allows all that those before it do. */
enum standing {
	STANDING_ANY,
	STANDING_NAMED,	  /* may add to how the whole file is read */
	STANDING_SYSTEM,  /* may speak for the machine and its processes */
	STANDING_KERNEL,  /* stands in for linux.ftrace */
	STANDING_SERVICE, /* no producer has this */
};

/* In rising order of gravity. */
enum verdict {
	VERDICT_FINE,
	VERDICT_NOT_CHOSEN, /* a config could allow it */
	VERDICT_MALFORMED,
	VERDICT_FORBIDDEN,
};

#define SCREEN_BUILTIN_CLOCKS 12

/* One sequence's. All zero at first. */
struct screen {
	int64_t clock_readings[SCREEN_BUILTIN_CLOCKS]; /* in its latest snapshots, by clock id */
};

/* `packet` is fields up to its end. */
enum verdict screen_packet(struct screen *screen, struct span packet, enum standing standing);
