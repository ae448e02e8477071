/* Where the recorder's threads run and how urgently: --cpus and --priority. */
#pragma once

#include <sched.h>
#include <stdbool.h>

#include "base/error.h"

#define PLACEMENT_MOST_CPUS 8192

/* All zero asks for nothing. */
struct placement {
	bool has_cpus, has_priority;
	cpu_set_t cpus[PLACEMENT_MOST_CPUS / CPU_SETSIZE];
	int policy;
	int level; /* the real-time priority, or else the niceness */
};

/* "0,2-3" */
int placement_parse_cpus(struct placement *placement, const char *text, struct error *err);
/* "nice:N", "fifo:N", "rr:N", "batch", "idle", or a bare niceness. */
int placement_parse_priority(struct placement *placement, const char *text, struct error *err);

/* Both come before any thread starts, and threads inherit what they set. */
int placement_apply_cpus(const struct placement *placement, struct error *err);
int placement_apply_priority(const struct placement *placement, struct error *err);
