/* The call stacks in a trace, and the samples that have them. Equal stacks are one object. */
#pragma once

#include "report/read/batches.h"
#include "report/read/sequence.h"

struct trace_function {
	const struct name *name; /* "file+0x1234" where the trace has none */
	const struct name *file; /* may be NULL */
	uint32_t index;		 /* from 0, in the order of their appearance */
	bool is_kernel;
	bool is_runtime; /* in the C or C++ library or the vdso */
	bool is_named;
};

struct trace_stack {
	const struct trace_function *const *functions; /* outermost first */
	uint32_t depth;
	bool is_cut; /* its outer frames are missing, and the first function says so */
};

enum profile_kind {
	PROFILE_CPU,	 /* a clock, or cycles at a frequency */
	PROFILE_BLOCKED, /* each sample is a block, with its length */
	PROFILE_EVENT,	 /* any other timebase */
};

struct trace_timebase {
	const struct name *name;
	uint32_t index;
	enum profile_kind kind;
	uint64_t period_ns; /* of PROFILE_CPU */
	bool has_stacks;
};

/* The payload of an EVENT_SAMPLE; its followers' counts come after it. */
struct trace_sample {
	struct trace_timebase *timebase;
	const struct trace_stack *stack; /* may be NULL */
	const uint64_t *offsets;	 /* of each frame in its file; only with details */
	uint64_t blocked_ns;		 /* which end at the event's time */
	uint64_t count;			 /* the timebase's so far, on this CPU */
	int32_t pid, tid, cpu;		 /* cpu is -1 if the trace does not say */
};

struct stack_table {
	struct batches *batches;
	struct name_pool *names;
	struct map functions, stacks, offset_lists, timebases;
	const struct name *group, *sample, *blocked; /* the names of its events */
	size_t frame_count;
	uint64_t records_lost; /* as the kernel counted them */
	uint64_t undefined;    /* samples whose stacks the trace lacks */
	struct clock_time earliest_block;
};

void stack_table_init(struct stack_table *table, struct batches *batches, struct name_pool *names);
void stack_table_clear(struct stack_table *table);
/* Takes in a packet's defaults and interned data. */
void stack_table_learn(struct stack_table *table, struct sequence_state *sequence,
		       const struct message *packet);
/* `payload` is a packet's perf_sample or stack_sample. */
void stack_table_read_sample(struct stack_table *table, const struct sequence_state *sequence,
			     const struct wire_field *payload, struct clock_time time,
			     size_t packet_size);

static inline struct trace_sample trace_sample_of(const struct event *event)
{
	struct trace_sample sample;

	memcpy(&sample, event->payload.data, sizeof(sample));
	return sample;
}

/*
 * The depth of the frame that a programmer would look at: the innermost outside the kernel and the
 * C library, or failing that the innermost outside the scheduler.
 */
uint32_t trace_stack_place(const struct trace_stack *stack);
