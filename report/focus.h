/* The part of a trace that the user asked about. */
#pragma once

#include "report/replay/replay.h"

/* A time from the trace's start, or back from its end. */
struct time_option {
	bool is_set, is_from_end;
	uint64_t ns;
};

#define MOST_FOCUS_PIDS 256

struct focus_options {
	struct time_option from, to;
	int32_t pids[MOST_FOCUS_PIDS];
	size_t pid_count; /* 0: all processes */
};

struct focus {
	const struct focus_options *options;
	const struct replay *replay;
	int64_t origin; /* the trace's start, from which all times are shown */
	struct period period;
};

/*
 * With pids, the replay needs hindsight. False: the trace has no such period or process, and the
 * reader's trouble says so.
 */
bool focus_init(struct focus *focus, const struct focus_options *options,
		const struct replay *replay);
bool focus_has_pid(const struct focus *focus, int32_t pid);

static inline bool focus_has_time(const struct focus *focus, int64_t time)
{
	return time >= focus->period.first && time <= focus->period.last;
}

/* How much of the time from `start` to `end` is in the period. */
static inline uint64_t focus_overlap(const struct focus *focus, int64_t start, int64_t end)
{
	return (uint64_t)MAX(MIN(end, focus->period.last) - MAX(start, focus->period.first), 0);
}

static inline bool focus_has_thread(const struct focus *focus, const struct thread *thread)
{
	return !focus->options->pid_count ||
	       (thread && focus_has_pid(focus, replay_pid(focus->replay, thread)));
}

/* Whether a step is of a chosen process, or switches to one or wakes one. */
static inline bool focus_has_step(const struct focus *focus, const struct step *step)
{
	return !focus->options->pid_count || focus_has_thread(focus, step->other) ||
	       ((step->thread || step->process) &&
		focus_has_pid(focus, replay_step_pid(focus->replay, step)));
}
