/* The events of all CPUs, and their records as one series in the order of time. */
#pragma once

#include <poll.h>

#include "perf/sampling/cpu_events.h"

struct event_set {
	const struct perf_settings *settings;
	struct cpu_events *cpus;
	struct perf_ring **heap; /* of the rings that hold records, the earliest first */
	/* The first is the caller's, and those of the rings of tasks come last. */
	struct pollfd *polls;
	size_t poll_count, task_poll_count;
	struct map threads; /* of the processes asked for, by tid, with their pids */
};

/* Close it in any case. */
int event_set_open(struct event_set *set, const struct perf_settings *settings, struct error *err);
void event_set_close(struct event_set *set);
void event_set_switch(const struct event_set *set, bool on);
/* Starts on CPUs that have come online, and returns how many. Their rings should be drained. */
unsigned event_set_follow_hotplug(struct event_set *set);

/* Shows the records up to that time, and returns how many rings may have had a loss untold. */
typedef void (*record_visitor)(void *context, struct perf_ring *ring,
			       const struct perf_event_header *record);
unsigned event_set_drain(struct event_set *set, uint64_t until_ns, record_visitor visit,
			 void *context);
