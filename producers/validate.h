/*
 * Keeps out packets that would make Perfetto's importer give up on the whole file, or misread what
 * others wrote into it.
 */
#pragma once

#include "base/span.h"

/* How far the config relies on a producer. Each level allows all that those before it do. */
enum privilege {
	PRIVILEGE_ANY,
	PRIVILEGE_NAMED,   /* may add to how the whole file is read */
	PRIVILEGE_SYSTEM,  /* may speak for the machine and its processes */
	PRIVILEGE_KERNEL,  /* stands in for linux.ftrace */
	PRIVILEGE_SERVICE, /* no producer has this */
};

/* In rising order of gravity. */
enum packet_verdict {
	VERDICT_FINE,
	VERDICT_NOT_CHOSEN, /* a config could allow it */
	VERDICT_MALFORMED,
	VERDICT_FORBIDDEN,
};

#define VALIDATOR_BUILTIN_CLOCKS 12

/* One sequence's. All zero at first. */
struct validator {
	int64_t clock_readings[VALIDATOR_BUILTIN_CLOCKS]; /* in its latest snapshots, by clock id */
};

/* `packet` is fields up to its end. */
enum packet_verdict validate_packet(struct validator *validator, struct span packet,
				    enum privilege privilege);
