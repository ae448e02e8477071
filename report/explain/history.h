/* What each thread and each CPU did over a whole trace, in a form that can be walked backwards. */
#pragma once

#include "report/explain/cause.h"
#include "report/replay/replay.h"
#include "report/replay/task_state.h"
#include "report/replay/timeline.h"

/* The value of a timeline is one of the next two enums, and a number whose meaning depends on it.
 */
#define STRETCH_STATE_BITS 3

enum stretch_state {
	STRETCH_UNKNOWN,    /* an enum unknown_reason */
	STRETCH_RUNNING,    /* the CPU */
	STRETCH_RECLAIMING, /* running, to free memory: the CPU */
	STRETCH_REQUESTING, /* running, to start the read that it waits for next: the CPU */
	STRETCH_RUNNABLE,   /* the CPU whose queue it is in, or NO_CPU */
	STRETCH_BLOCKED,    /* an index of `waits` */
};

enum cpu_state {
	CPU_UNKNOWN, /* an enum unknown_reason */
	CPU_IDLE,
	CPU_THREAD,    /* its serial */
	CPU_INTERRUPT, /* an index of `labels` */
};

enum unknown_reason {
	UNKNOWN_NOT_RECORDED,
	UNKNOWN_MISSING_EVENT,
	UNKNOWN_LOST,
};

static inline uint32_t stretch_of(unsigned state, uint32_t number)
{
	return number << STRETCH_STATE_BITS | state;
}

static inline unsigned stretch_state(uint32_t stretch)
{
	return stretch & ((1U << STRETCH_STATE_BITS) - 1);
}

static inline uint32_t stretch_number(uint32_t stretch)
{
	return stretch >> STRETCH_STATE_BITS;
}

/* Why a thread was blocked. Waits that are alike share one, so it has no padding. */
struct wait {
	const struct name *function, *path;
	struct thread_history
		*waker; /* NULL for an interrupt, and if the end is not in the trace */
	uint16_t kind;
	uint16_t is_start_missing;
	uint32_t is_uninterruptible;
};

/* What is known so far of the wait that a thread is in, or has just been woken from. */
struct open_wait {
	const struct name *function, *path;
	struct thread_history *waker;
	uint32_t stretch; /* its index, or TIMELINE_NONE */
	uint8_t blocked_in, woken_by;
	bool is_start_missing, is_uninterruptible, is_by_exiting_child;
	bool may_be_over; /* a waking came just before the switch */
};

/* An item of a workqueue. */
struct work {
	int64_t queued_at;
	struct thread_history *queuer; /* NULL for an interrupt */
};

/* Most threads need none of this. */
struct thread_extras {
	struct timeline names;	   /* indexes of `labels`, once it has had a second name */
	struct timeline cpu_paths; /* likewise, of its cgroup */
	struct timeline works;	   /* 1 + an index of `works`, or 0 between two */
	const struct name *files[FILE_USES];
	/* The pages of one file that it has been adding to the cache without a pause. */
	uint64_t adding_inode;
	int64_t added_at;
	uint32_t adding_stretch;
};

struct thread_history {
	const struct thread *thread;
	struct timeline stretches;
	struct thread_extras *extras; /* may be NULL */
	struct thread_history *creator;
	const struct name *name;     /* the latest */
	const struct cgroup *cgroup; /* likewise */
	int64_t born_at, died_at;    /* or NEVER */
	bool was_signalled;

	/* While the history is being made. */
	bool is_exiting;
	bool serves_interrupts; /* it does what other kernels do inside them */
	uint8_t state;		/* an enum thread_state */
	uint8_t reclaim_depth;
	uint16_t cpu;
	uint32_t last_wait,
		last_ended[2]; /* indexes of `waits`; the latter by is_uninterruptible */
	int64_t early_waking;  /* one that found it still running, or NEVER */
	struct open_wait wait;

	/* For the walk of a critical path. */
	uint32_t first_total;
	uint64_t visit;
};

#define MOST_NESTED_INTERRUPTS 6

struct cpu_history {
	struct timeline stretches;

	/* While the history is being made. */
	struct thread_history *running; /* NULL if that is not known */
	struct thread_history *woken;	/* by the last event, if that was a waking from a wait */
	int64_t confirmed_at;		/* when `running` was last seen to be true */
	int64_t last_event_at;
	struct open_interrupt {
		uint32_t label;
		uint8_t woken_by; /* what a waking inside it means */
	} interrupts[MOST_NESTED_INTERRUPTS];
	unsigned interrupt_depth;
	/* Of the local packets that may not have been delivered. NULL if there are several. */
	struct thread_history *sender;
	bool has_sender;
	int64_t disk_completed_at;
};

/* The moment at which a CPU quota was renewed. */
struct refill {
	int64_t time;
	bool is_real_time;
};

struct trace_history {
	struct replay *replay;
	struct diagnostics *diagnostics;
	struct state_codes codes;
	struct period known;	   /* that every CPU's events cover */
	bool is_wrapped;	   /* it is what is left of a ring, or a later piece of a series */
	int64_t unnamed_switch_at; /* the last that took an unknown thread off a CPU */

	ARRAY(struct thread_history *) threads; /* by serial; NULL for those that did nothing */
	struct thread_history idle;
	struct cpu_history *cpus;
	size_t cpu_count;
	ARRAY(const struct wait *) waits;
	ARRAY(const struct name *) labels;
	ARRAY(struct work) works;
	ARRAY(struct refill) refills;
	ARRAY(struct period) losses; /* apart and in order */
	struct map wait_indexes, label_indexes;
	struct map samples; /* see code_places.h */
	uint64_t visits;
	bool has_switches, has_wakings, has_stacks;
};

/* False: see the diagnostics. Clear it either way. */
bool trace_history_init(struct trace_history *history, struct replay *replay);
void trace_history_clear(struct trace_history *history);

struct thread_history *history_add_thread(struct trace_history *history,
					  const struct thread *thread);

/* The idle thread's stands in when memory has run out. */
static inline struct thread_history *history_of(struct trace_history *history,
						const struct thread *thread)
{
	if (!thread->tid)
		return &history->idle;
	if (LIKELY(thread->serial < history->threads.count &&
		   history->threads.items[thread->serial]))
		return history->threads.items[thread->serial];
	return history_add_thread(history, thread);
}

static inline void history_add(struct trace_history *history, struct timeline *timeline,
			       int64_t time, uint32_t value)
{
	if (UNLIKELY(!timeline_add(timeline, time, value)))
		diagnostics_check_memory(history->diagnostics, false);
}

struct thread_extras *history_extras(struct trace_history *history, struct thread_history *thread);
/* These give the index of an equal one, which is added if there is none. */
uint32_t history_wait_index(struct trace_history *history, const struct wait *wait);
uint32_t history_label_index(struct trace_history *history, const struct name *label);
void history_note_name(struct trace_history *history, struct thread_history *thread, int64_t time);
void history_note_cgroup(struct trace_history *history, struct thread_history *thread,
			 int64_t time);
void history_add_loss(struct trace_history *history, struct period loss);

const struct name *history_name_at(const struct trace_history *history,
				   const struct thread_history *thread, int64_t time);
/* Of its cgroup during a wait for a CPU that ended at `time`, or NULL. */
const struct name *history_cpu_path_at(const struct trace_history *history,
				       const struct thread_history *thread, int64_t time);
/* The item that a kernel worker was executing, or NULL. */
const struct work *history_work_at(const struct trace_history *history,
				   const struct thread_history *thread, int64_t time);
bool history_has_loss(const struct trace_history *history, int64_t start, int64_t end);
/* False for a thread that a pid filter left out. */
bool history_is_traced(const struct trace_history *history, const struct thread_history *thread);
