/* What happened at one moment of a trace. */
#pragma once

#include "report/read/names.h"

enum event_kind {
	EVENT_COMPACT_SWITCH,
	EVENT_COMPACT_WAKING,
	EVENT_KERNEL,  /* the payload has the fields of its type */
	EVENT_LOST,    /* the kernel dropped events of this CPU just before */
	EVENT_MARK,    /* the payload is a struct mark, then its arguments if they were asked for */
	EVENT_PROCESS, /* the payload is a ProcessTree.Process */
	EVENT_THREAD,  /* the payload is a ProcessTree.Thread */
	EVENT_CGROUPS, /* the payload is a Cgroups */
	EVENT_SAMPLE,  /* the payload is a struct trace_sample */
	EVENT_TRIGGER, /* the payload is its packet; see trigger.h */
};

/* What the CPU was running. In an interrupt, an event's thread is only a bystander. */
enum event_context {
	CONTEXT_UNKNOWN,
	CONTEXT_TASK,
	CONTEXT_SOFTIRQ,
	CONTEXT_HARDIRQ,
	CONTEXT_NMI,
};

struct event {
	int64_t time;
	union {
		struct span payload;
		struct {
			const struct name *comm;
			int32_t tid; /* that runs next, or is woken */
			int16_t priority;
			uint16_t state_or_cpu; /* a switch's prev_state, a waking's target_cpu */
		} compact;
	};
	struct event_type *type; /* NULL for those that are not counted as events */
	int32_t tid;
	uint32_t size; /* in the trace, before compression */
	uint16_t cpu;
	uint8_t kind;
	uint8_t context; /* known where the trace has the kernel's flags: for compact wakings */
};

static inline bool event_is_compact(const struct event *event)
{
	return event->kind <= EVENT_COMPACT_WAKING;
}

static inline bool event_is_from_kernel(const struct event *event)
{
	return event->kind <= EVENT_LOST;
}

/* Kernel events give a function by an index, whose meaning depends on their bundle. */
struct kernel_symbol {
	uint64_t index;
	const struct name *name;
};

enum mark_kind {
	MARK_NONE,
	MARK_BEGIN,
	MARK_END,
	MARK_INSTANT,
	MARK_COMPLETE, /* a slice that comes with its duration */
	MARK_COUNTER,
	MARK_OTHER, /* flows, states and the like */
};

/* What pairs the end of a slice with its beginning. */
enum mark_scope {
	SCOPE_TRACK,	  /* nesting on a thread or track */
	SCOPE_PROCESS_ID, /* `id` and `id_scope`, within the process */
	SCOPE_GLOBAL_ID,  /* `id` and `id_scope` alone */
};

/* A track event, an atrace marker or a polled counter. */
struct mark {
	const struct name *name, *category;
	struct track *track; /* NULL for a marker */
	const struct name *id_scope;
	uint64_t id;
	union {
		int64_t duration;
		double value;
	};
	int64_t whole_value; /* if `is_whole`: a double has too few digits for ids and addresses */
	/* The thread's own clocks; for MARK_COMPLETE, how far they advanced. */
	uint64_t thread_time, instructions;
	uint8_t kind, scope;
	bool has_thread_time, has_instructions, is_whole;
	bool ignores_repeats; /* a second beginning before the end does not nest */
	bool is_polled;	      /* by the recorder, not written by an application */
	bool is_hidden;	      /* its name was lost: it only keeps the nesting right */
};

static inline void mark_set_whole(struct mark *mark, int64_t value)
{
	mark->value = (double)value;
	mark->whole_value = value;
	mark->is_whole = true;
}
