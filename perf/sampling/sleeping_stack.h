/*
 * A thread that is asleep needs no copy of its stack: its memory stands still. The caller must
 * find out afterwards whether it woke while this read.
 */
#pragma once

#include "perf/sampling/stack_walker.h"

/* Goes on where a sample's copy ran out. NULL: out of memory. */
struct call_stack *sleeping_stack_extend(struct stack_walker *walker, const struct call_stack *cut,
					 const struct sample_record *thread,
					 struct unwind_cursor *cursor);
/* For a thread that went to sleep before the recording. NULL: it is not asleep. */
struct call_stack *sleeping_stack_read(struct stack_walker *walker,
				       const struct sample_record *thread, bool has_kernel_frames,
				       bool has_user_frames);
