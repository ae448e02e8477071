/*
 * Other programs can change any buffer, as `trace-cmd reset -a` does. This notices it, puts the
 * settings back and tells of the gap. The shared top level it leaves to whoever traces there.
 */
#pragma once

#include "ftrace/setup.h"
#include "kernel/tracefs/ring_stats.h"

/* What a buffer looked like when it was last in order. */
struct buffer_baseline {
	uint64_t checked_ns, fully_checked_ns;
	char *events, *cpumask;
	int tracing_on_fd; /* it is read in every period, and opening it costs most */
	/* Emptying a buffer zeroes every CPU's counters, so one that has any will show it. */
	size_t witness;
	struct ring_stats counters;
	uint64_t free_since_ns; /* of a top level that another tracer had; 0 while it is in use */
};

struct interference {
	struct setup *setup;
	uint64_t started_ns;
	unsigned gap_count;
	struct buffer_baseline baselines[MOST_BUFFERS];
};

/* Once the buffers are on. Releasing one that is all zero is fine. */
void interference_init(struct interference *interference, struct setup *setup);
void interference_release(struct interference *interference);

/*
 * Comes before each timed read. A busy buffer is evidently at work, so most of its settings are
 * looked at only once a second. True: its settings were made anew, and a gap comes before this.
 */
bool interference_check(struct interference *interference, struct ftrace_buffer *buffer,
			bool is_busy);
