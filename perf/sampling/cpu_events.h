/* The perf events of one CPU, and their rings. */
#pragma once

#include "perf/sampling/ring.h"
#include "perf/settings.h"

#define MOST_RINGS_PER_CPU (MOST_SAMPLERS + 2)

struct cpu_events {
	int cpu;
	ARRAY(int) fds;		      /* none: the CPU is not being sampled */
	int group_fds[MOST_SAMPLERS]; /* borrowed from fds, or -1 */
	struct perf_ring rings[MOST_RINGS_PER_CPU];
	size_t ring_count;
	int witness_fd; /* borrowed: an event whose enabled time stops if the CPU goes offline */
	uint64_t witnessed_ns;
	struct perf_counter witness, waking, timebases[MOST_SAMPLERS];
};

/*
 * They start out disabled. With `by_thread`, blocks are sampled only in the threads given to
 * cpu_events_follow, so that other programs' switches cost nothing. ENODEV: the CPU is offline.
 */
int cpu_events_open(struct cpu_events *events, const struct perf_settings *settings, bool by_thread,
		    struct error *err);
/* The thread and those that it starts. One that has gone is no failure. */
int cpu_events_follow(struct cpu_events *events, const struct perf_settings *settings, int32_t tid,
		      struct error *err);
void cpu_events_switch(const struct cpu_events *events, bool on);
void cpu_events_close(struct cpu_events *events);
/* The kernel takes a CPU's events off it for good when it goes offline. */
bool cpu_events_have_stopped(struct cpu_events *events);
