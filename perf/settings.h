/* The linux.perf blocks of a config, checked against this machine. */
#pragma once

#include "perf/batch.h"
#include "perf/counter.h"
#include "trace/source.h"

#define MOST_FOLLOWERS 15
/* A timebase of every context switch with this name makes samples of blocks, with their lengths. */
#define BLOCKED_TIMEBASE "blocked"

struct sampler_settings {
	const PerfEventConfig *config;
	unsigned buffer;
	struct perf_counter timebase;
	struct perf_counter followers[MOST_FOLLOWERS];
	FollowerEvent *follower_events[MOST_FOLLOWERS]; /* those of the config that exist here */
	size_t follower_count;
	uint32_t poll_period_ms; /* if not 0, it is read at times and has no ring */
	size_t ring_size;

	bool has_kernel_frames, has_user_frames;
	bool ignores_rules; /* follows frame pointers in the copy */
	bool is_blocked;
	PerfEventConfig__Scope scope;
	uint32_t chosen_shard;
};

struct perf_settings {
	ARRAY(struct sampler_settings) samplers;
	PerfEventConfig *configs[MOST_SAMPLERS]; /* copies, as a thread may outlive the recording */
	ARRAY(int32_t) pids; /* just these processes and their children, if there are any */
	int cpu_count;
	uint32_t read_period_ms;
	size_t most_queued; /* samples between the sampling thread and the loop */
	bool has_stacks;
	bool reports_task_changes; /* as ftrace does, where it is recorded */
	int blocked_sampler;	   /* or -1 */
	/* sched_waking ends a block before the wait for a CPU begins. 0: it cannot be had. */
	struct perf_counter waking;
	uint32_t waking_tid_offset;
};

/* ENODEV: no block can be served here. */
struct perf_settings *perf_settings_new(const struct source_env *env, struct error *err);
void perf_settings_free(struct perf_settings *settings);
void perf_settings_explain(const struct perf_settings *settings, FILE *out);

bool sampler_wants_cpu(const struct sampler_settings *sampler, int cpu);

static inline bool sampler_has_stacks(const struct sampler_settings *sampler)
{
	return sampler->has_kernel_frames || sampler->has_user_frames;
}
