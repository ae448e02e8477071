/*
 * The kernel stacks that follow scheduling events. That of a thread that blocks becomes a
 * sched_blocked_reason, which only Android's kernels have, and a waker's a sched_waking_stack.
 */
#pragma once

#include "kernel/decode/bundle.h"
#include "kernel/decode/copy_step.h"

#define SCHED_STACK_MAX_TEXT 4096 /* outer frames beyond it are left out */
/* The most that either kind adds to a bundle. */
#define SCHED_STACK_ROOM (SCHED_STACK_MAX_TEXT + 2 * BUNDLE_FUNCTION_ROOM + 128)

struct sched_stack {
	uint64_t named_in; /* the serial of the last bundle that carried the names */
	uint32_t index;
	bool is_io_wait;
	struct span text, function; /* the second lies within the first */
};

/* The fields of ftrace/kernel_stack. */
struct stack_fields {
	struct copy_step depth, callers;
};

void sched_stacks_clear(struct map *stacks);
/* Valid until the next call. NULL: the record is damaged, or memory ran out. */
struct sched_stack *sched_stacks_find(struct map *stacks, struct addresses *addresses,
				      const struct stack_fields *fields, struct span record);
/* These write a payload with its tag, and put the names among the bundle's symbols. */
uint8_t *sched_stack_put_blocked(struct sched_stack *stack, struct bundle *bundle, int32_t tid,
				 uint8_t *out);
uint8_t *sched_stack_put_waking(struct sched_stack *stack, struct bundle *bundle, uint8_t *out);
/* The bundle's field that describes the second kind. */
uint8_t *sched_stack_describe_waking(uint8_t *out);
