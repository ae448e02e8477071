/* Goes through a trace's events in time order, and says whose each one is. */
#pragma once

#include "report/read/merge.h"
#include "report/read/reader.h"
#include "report/replay/cgroups.h"

/* One event. What it points to lasts until the next step, but threads and processes stay. */
struct step {
	const struct event *event;
	enum replay_role role;
	/* False at the start of a wrapped ring, where some CPUs' events are missing. */
	bool is_complete;
	struct thread *thread;	 /* that it happened in; NULL if that is not known */
	struct thread *other;	 /* that runs next, is woken, is created or is described */
	struct process *process; /* that a mark or a description belongs to; may be NULL */
	uint16_t prev_state;	 /* of a switch */
	uint16_t target_cpu;	 /* whose queue `other` is woken in, or is put into */
	bool follows_gap;	 /* a switch whose old thread is not the one last switched to */
	struct mark mark;	 /* only its kind is set if that is MARK_NONE */
};

/*
 * For a step that changes the queue of a thread that has been runnable on `cpu` since `since`.
 * False if it was never really there: sched_waking names its old CPU, before a new one is chosen.
 */
static inline bool step_moves_waiter(const struct step *step, enum thread_state state,
				     int64_t since, uint16_t cpu)
{
	const int64_t most_placement_ns = 50000;

	return step->role == ROLE_MIGRATE && cpu != NO_CPU &&
	       (state != THREAD_WOKEN || step->event->time - since > most_placement_ns);
}

struct replay {
	struct reader *reader;
	struct merge merge;
	struct task_table tasks;
	struct cgroup_table cgroups;
	struct thread **running; /* by CPU; NULL before its first switch */
	unsigned number;
	bool has_renames;
	uint64_t missing_switches, malformed_markers;
	const struct name *first_malformed_marker;
	struct replay *hindsight; /* an earlier run, of which the finished table is left */
	struct step step;
};

/*
 * A trace often says which process a thread is in only after its first events. `with_hindsight`
 * runs through it once beforehand, so that replay_hindsight is right from the start.
 * NULL: see the reader's diagnostics.
 */
struct replay *replay_new(struct reader *reader, bool with_hindsight);
void replay_free(struct replay *replay); /* NULL is fine */
/* NULL at the end, when the task table is complete, and after a failure. */
const struct step *replay_next(struct replay *replay);

/* The thread as it is at the end of the trace. Both runs meet threads in the same order. */
static inline const struct thread *replay_hindsight(const struct replay *replay,
						    const struct thread *thread)
{
	const struct replay *first = replay->hindsight;

	return first && thread->tid && thread->serial < first->tasks.threads.count
		       ? first->tasks.threads.items[thread->serial]
		       : thread;
}
