/* Turns a sample's registers, stack copy and call chain into a stack of frames. */
#pragma once

#include "perf/sampling/address_spaces.h"
#include "perf/sampling/frame_cache.h"
#include "perf/sampling/sample_record.h"
#include "perf/unwind/cursor.h"

struct stack_walker {
	const struct unwind_machine *machine; /* NULL if only the kernel walks stacks here */
	struct address_spaces *spaces;
	struct frame_cache *cache;
	struct binary *kernel;
};

/* False: out of memory. Release it in any case. */
bool stack_walker_init(struct stack_walker *walker, const struct unwind_machine *machine,
		       struct address_spaces *spaces, struct sample_batch *batch);
void stack_walker_release(struct stack_walker *walker);

/*
 * These return NULL when memory runs out. If the stack is cut at STACK_PAST_COPY, *cursor is at its
 * outermost frame.
 */
struct call_stack *stack_walker_walk(struct stack_walker *walker,
				     const struct sample_record *sample, bool ignores_rules,
				     struct unwind_cursor *cursor);
/* Adds the frames from the cursor outwards to the first `kept` of `inner`. */
struct call_stack *stack_walker_extend(struct stack_walker *walker, const struct call_stack *inner,
				       size_t kept, const struct sample_record *thread,
				       struct unwind_cursor *cursor, struct stack_window *window);
