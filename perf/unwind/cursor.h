/* Walks a thread's stack outwards, one frame at a time. */
#pragma once

#include "base/span.h"
#include "perf/unwind/rule.h"

/* The part of a stack that is at hand. */
struct stack_window {
	uint64_t address;
	struct span bytes;
	/* Moves the window over `address`, or says that it cannot. May be NULL. */
	bool (*move)(struct stack_window *window, uint64_t address);
};

struct unwind_cursor {
	const struct unwind_machine *machine;
	uint64_t registers[UNWIND_REGISTERS];
	uint64_t known;	     /* a bit for each register */
	bool is_at_return;   /* the pc follows a call, and may be past its function's end */
	bool is_on_fp_chain; /* the last step followed the frame pointer */
};

enum unwind_outcome {
	UNWIND_STEPPED,
	UNWIND_FINISHED,
	UNWIND_OUT_OF_STACK, /* the cursor is unchanged, and can go on with more memory */
	UNWIND_STUCK,
};

static inline void unwind_cursor_set(struct unwind_cursor *cursor, unsigned number, uint64_t value)
{
	cursor->registers[number] = value;
	cursor->known |= UINT64_C(1) << number;
}

/* An address inside the instruction that the frame is at. */
static inline uint64_t unwind_cursor_address(const struct unwind_cursor *cursor)
{
	return cursor->registers[cursor->machine->pc] - cursor->is_at_return;
}

/*
 * For innermost code without a rule that has called nothing yet, so that the link register still
 * holds its return address. It may have made no frame, and the frame pointer would skip its caller.
 */
enum unwind_outcome unwind_cursor_leave_leaf(struct unwind_cursor *cursor,
					     struct stack_window *window);
/* Follows the rule, or the frame pointer if that is RULE_UNKNOWN. */
enum unwind_outcome unwind_cursor_step(struct unwind_cursor *cursor, const struct unwind_rule *rule,
				       struct stack_window *window);
