/* What the sampling thread hands on: by way of the naming thread, to the loop. */
#pragma once

#include "base/array.h"
#include "perf/binary.h"
#include "trace/seen.h"

#define MOST_SAMPLERS 16

struct profile_sample {
	uint64_t time_ns;	  /* CLOCK_BOOTTIME; the end, for a block */
	uint64_t blocked_ns;	  /* for a block */
	uint64_t records_lost;	  /* if not 0, this only marks a gap in a CPU's samples */
	struct call_stack *stack; /* or NULL */
	int32_t pid, tid;
	uint32_t
		first_count; /* the timebase's place in the batch's counts; the followers' follow */
	uint16_t cpu;
	uint8_t sampler, cpu_mode;
	bool is_out_of_scope;
};

struct unnamed_frame {
	struct stack_frame *frame;
	struct binary *binary;
	uint64_t address;
	uint64_t function; /* where it starts, if that is known; else `address` */
};

struct sampling_losses {
	uint64_t in_kernel;	  /* samples for which a ring had no room */
	uint64_t in_queue;	  /* samples that naming and writing lagged too far behind */
	uint64_t blocks;	  /* stacks of blocks whose ends are unknown */
	uint64_t mapping_records; /* of programs and libraries being loaded */
	uint64_t throttles;	  /* times that the kernel paused a timebase */
	uint64_t cpu_changes;	  /* times that a CPU could not be sampled from its start */
	uint64_t untold; /* rings that were full at the end, before the kernel could say more */
};

struct sample_batch {
	struct sample_batch *next;
	ARRAY(struct profile_sample) samples;
	ARRAY(uint64_t) counts;
	ARRAY(int32_t) sleepers; /* that were found asleep, and whose samples are yet to come */
	ARRAY(struct task_change) changes;
	uint64_t complete_until_ns; /* of the changes, if they are reported */
	/* No frame is in a sample before it has been here. */
	ARRAY(struct unnamed_frame) unnamed;
	struct sampling_losses losses;
	uint64_t flush_ticket; /* of the flush that this batch completes, or 0 */
};

/* Releases what the batch holds, and leaves it empty. */
void sample_batch_clear(struct sample_batch *batch);
void sample_batch_clear_unnamed(struct sample_batch *batch);
/* Frees a list. */
void sample_batches_free(struct sample_batch *batch);
