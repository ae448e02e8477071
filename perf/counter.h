/* A counter of a config, as perf_event_open wants it. */
#pragma once

#include <linux/perf_event.h>

#include "base/error.h"
#include "protos/perf.pb-c.h"

struct perf_counter {
	struct perf_event_attr attributes; /* its type, configs and exclusions */
	const char *filter;		   /* of a tracepoint, or NULL */
	char name[96];			   /* for messages */
};

/* A timebase is described as a follower is. ENODEV: this machine has no such thing. */
int perf_counter_resolve(struct perf_counter *counter, const FollowerEvent *event,
			 struct error *err);
struct perf_counter perf_counter_software(unsigned config, const char *name);

/* Returns the fd. `tid` is -1 for all of the CPU. ENODEV: the counter or the CPU is absent. */
int perf_counter_open(const struct perf_counter *counter, int32_t tid, int cpu, int leader_fd,
		      struct error *err);
