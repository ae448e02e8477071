/*
 * Tells a CPU quota from a busy CPU. Throttling has no event: the thread stays runnable, and comes
 * back after the timer that renews the quota.
 */
#pragma once

#include "base/clock.h"
#include "report/explain/history.h"

/* Of an idle CPU under a runnable thread. Less may be the CPU waking up. */
#define LEAST_THROTTLED_IDLE_NS ((int64_t)NS_PER_MS)

struct throttled {
	int64_t start, end;	   /* the same if it was not throttled */
	const struct name *cgroup; /* whose quota ran out, else the thread's own; may be NULL */
	const char *detail;	   /* may be NULL */
};

/* The latest throttling within a time in which the thread was runnable on this CPU. */
struct throttled throttled_within(struct trace_history *history, struct thread_history *thread,
				  uint32_t cpu, int64_t start, int64_t end);
