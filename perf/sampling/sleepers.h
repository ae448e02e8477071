/* The threads that are blocked, each with its stack. A block becomes a sample when it ends. */
#pragma once

#include "perf/sampling/stack_walker.h"

struct sleepers {
	struct map by_tid;
	struct map exited; /* when each such thread was last heard of; its last switch has no end */
	size_t cut_count;  /* of stacks that sleepers_deepen has yet to look at */
	struct sample_batch *batch;
	const uint64_t *boot_offset_ns; /* from the records' clock to the trace's */
	uint8_t sampler;
};

struct sleepers sleepers_make(struct sample_batch *batch, uint8_t sampler,
			      const uint64_t *boot_offset_ns);
void sleepers_clear(struct sleepers *sleepers);

/* Whether a switch of this thread is worth a stack. */
bool sleepers_expect_return(struct sleepers *sleepers, int32_t tid, uint64_t time_ns);
/* These take over the stack. `cursor` is where a stack that is cut at STACK_PAST_COPY ends. */
void sleepers_add(struct sleepers *sleepers, const struct sample_record *thread,
		  struct call_stack *stack, const struct unwind_cursor *cursor);
/* For a stack that holds only if the thread was still asleep at `read_ns`. */
void sleepers_add_found(struct sleepers *sleepers, const struct sample_record *thread,
			struct call_stack *stack, uint64_t read_ns);

void sleepers_wake(struct sleepers *sleepers, int32_t tid, uint64_t time_ns);
/* The switch that was sampled was a preemption. */
void sleepers_cancel(struct sleepers *sleepers, int32_t tid);
void sleepers_note_exit(struct sleepers *sleepers, int32_t tid, uint64_t time_ns);
void sleepers_note_birth(struct sleepers *sleepers, int32_t tid);
/* Wakings were lost, so no block's length can be known. */
void sleepers_abandon(struct sleepers *sleepers);

/* Completes the stacks that did not fit in their copies, for threads that are still asleep. */
void sleepers_deepen(struct sleepers *sleepers, struct stack_walker *walker, uint64_t now_ns);
/* Makes samples of the blocks so far that are at least this long. They go on from `now_ns`. */
void sleepers_report(struct sleepers *sleepers, uint64_t now_ns, uint64_t least_ns);
void sleepers_sweep(struct sleepers *sleepers, uint64_t now_ns);
