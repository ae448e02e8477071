/* The part of a trace that the user asked about. */
#pragma once

#include "report/replay/family.h"
#include "report/replay/replay.h"

/* A time from the trace's start, or back from its end. */
struct time_option {
	bool is_set, is_from_end;
	uint64_t ns;
};

struct focus_options {
	struct time_option from, to;
	struct pid_set pids; /* empty: all processes */
	bool with_children;
};

struct focus {
	const struct focus_options *options;
	const struct replay *replay;
	int64_t origin; /* the trace's start, from which all times are shown */
	struct period period;
	unsigned chosen, scheduled; /* the families that a process must be in, or 0 */
};

/* Whether the replay for focus_init must have hindsight. */
bool focus_needs_hindsight(const struct focus_options *options, const struct reader *reader);
/* False: the trace has no such period or process, and the reader's diagnostics say so. */
bool focus_init(struct focus *focus, const struct focus_options *options,
		const struct replay *replay);

static inline bool focus_has_time(const struct focus *focus, int64_t time)
{
	return time >= focus->period.first && time <= focus->period.last;
}

/* How much of the time from `start` to `end` is in the period. */
static inline uint64_t focus_overlap(const struct focus *focus, int64_t start, int64_t end)
{
	return (uint64_t)MAX(MIN(end, focus->period.last) - MAX(start, focus->period.first), 0);
}

static inline bool focus_is_in(const struct focus *focus, const struct thread *thread,
			       unsigned families)
{
	return !families ||
	       (thread && (process_of(replay_hindsight(focus->replay, thread))->families &
			   families) == families);
}

static inline bool focus_has_thread(const struct focus *focus, const struct thread *thread)
{
	return focus_is_in(focus, thread, focus->chosen);
}

static inline bool focus_has_process(const struct focus *focus, const struct process *process)
{
	return focus_has_thread(focus, process ? process->first_thread : NULL);
}

/* Under a pid filter, the kernel shows other threads only when they meet a traced one. */
static inline bool focus_sees_turns(const struct focus *focus, const struct thread *thread)
{
	return focus_is_in(focus, thread, focus->scheduled & FAMILY_TRACED);
}

/* Whether a thread is chosen, and all its turns on a CPU are seen. */
static inline bool focus_has_turns(const struct focus *focus, const struct thread *thread)
{
	return focus_is_in(focus, thread, focus->scheduled);
}

/* Whether a step is of a chosen process, or switches to one or wakes one. */
static inline bool focus_has_step(const struct focus *focus, const struct step *step)
{
	return focus_has_thread(focus, step->other) ||
	       (step->process ? focus_has_process(focus, step->process)
			      : focus_has_thread(focus, step->thread));
}
