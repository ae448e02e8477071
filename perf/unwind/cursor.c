#include "perf/unwind/cursor.h"

#include "base/unaligned.h"

#define BIT(number) (UINT64_C(1) << (number))
/* A frame pointer further off than this is some other value. */
#define LARGEST_FRAME (8 * MIB)

static bool covers(const struct stack_window *window, uint64_t address)
{
	return window->bytes.size >= 8 && address - window->address <= window->bytes.size - 8;
}

static bool load(struct stack_window *window, uint64_t address, uint64_t *value)
{
	if (UNLIKELY(!covers(window, address)) &&
	    !(window->move && window->move(window, address) && covers(window, address)))
		return false;
	*value = load64(window->bytes.data + (address - window->address));
	return true;
}

static bool knows(const struct unwind_cursor *cursor, unsigned number)
{
	return cursor->known & BIT(number);
}

/* UNWIND_STUCK: the value is unknown. */
static enum unwind_outcome recover(const struct unwind_cursor *cursor, struct saved_register saved,
				   unsigned number, uint64_t cfa, struct stack_window *window,
				   uint64_t *value)
{
	if (saved.place == SAVED_NEAR_CFA || saved.place == SAVED_NEAR_REGISTER) {
		if (saved.place == SAVED_NEAR_REGISTER && !knows(cursor, saved.base))
			return UNWIND_STUCK;

		uint64_t base = saved.place == SAVED_NEAR_CFA ? cfa : cursor->registers[saved.base];
		/* In an epilogue, the tables go on naming a slot that has been popped. */
		if (base + saved.offset >= cursor->registers[cursor->machine->sp])
			return load(window, base + saved.offset, value) ? UNWIND_STEPPED
									: UNWIND_OUT_OF_STACK;
	} else if (saved.place == SAVED_IN_REGISTER) {
		number = saved.base;
	}
	*value = cursor->registers[number];
	return knows(cursor, number) ? UNWIND_STEPPED : UNWIND_STUCK;
}

static enum unwind_outcome find_cfa(const struct unwind_cursor *cursor,
				    const struct unwind_rule *rule, struct stack_window *window,
				    uint64_t *cfa)
{
	const struct unwind_machine *machine = cursor->machine;

	if (UNLIKELY(!knows(cursor, rule->cfa_base))) {
		/* On arm64 the frame pointer leads to its own slot, wherever in the frame that is.
		 */
		*cfa = cursor->registers[machine->fp] - rule->fp.offset;
		return cursor->is_on_fp_chain && rule->fp.place == SAVED_NEAR_CFA ? UNWIND_STEPPED
										  : UNWIND_STUCK;
	}
	*cfa = cursor->registers[rule->cfa_base] + rule->cfa_offset;
	if (UNLIKELY(rule->cfa_is_stored) && !load(window, *cfa, cfa))
		return UNWIND_OUT_OF_STACK;
	*cfa += rule->cfa_addend;
	return UNWIND_STEPPED;
}

static enum unwind_outcome follow_rule(struct unwind_cursor *cursor, const struct unwind_rule *rule,
				       struct stack_window *window)
{
	const struct unwind_machine *machine = cursor->machine;
	uint64_t cfa;
	uint64_t pc = 0;
	uint64_t fp = 0;
	uint64_t spare = 0;
	enum unwind_outcome outcome = find_cfa(cursor, rule, window, &cfa);

	if (outcome != UNWIND_STEPPED)
		return outcome;
	/* Only the innermost function can have no frame, so every walk ends. */
	if (cfa < cursor->registers[machine->sp] + cursor->is_at_return)
		return UNWIND_STUCK;
	outcome = recover(cursor, rule->return_address, machine->link, cfa, window, &pc);
	if (outcome != UNWIND_STEPPED)
		return outcome;
	if (!pc)
		return UNWIND_FINISHED;
	if (!cursor->is_at_return && pc == cursor->registers[machine->pc] &&
	    cfa == cursor->registers[machine->sp])
		return UNWIND_STUCK;

	enum unwind_outcome of_fp = recover(cursor, rule->fp, machine->fp, cfa, window, &fp);
	enum unwind_outcome of_spare =
		recover(cursor, rule->spare, machine->spare, cfa, window, &spare);
	cursor->known = 0;
	unwind_cursor_set(cursor, machine->pc, pc & machine->address_mask);
	unwind_cursor_set(cursor, machine->sp, cfa);
	if (of_spare == UNWIND_STEPPED)
		unwind_cursor_set(cursor, machine->spare, spare);
	if (of_fp == UNWIND_STEPPED)
		unwind_cursor_set(cursor, machine->fp, fp);
	cursor->is_at_return = true;
	cursor->is_on_fp_chain = false;
	return UNWIND_STEPPED;
}

static enum unwind_outcome follow_frame_pointer(struct unwind_cursor *cursor,
						struct stack_window *window)
{
	const struct unwind_machine *machine = cursor->machine;
	uint64_t record = cursor->registers[machine->fp];
	uint64_t fp;
	uint64_t pc;

	if (!record && cursor->is_on_fp_chain)
		return UNWIND_FINISHED;
	if (!knows(cursor, machine->fp) || record % 8 ||
	    record - cursor->registers[machine->sp] > LARGEST_FRAME)
		return UNWIND_STUCK;
	if (!load(window, record, &fp) || !load(window, record + 8, &pc))
		return UNWIND_OUT_OF_STACK;
	if (!pc)
		return cursor->is_on_fp_chain ? UNWIND_FINISHED : UNWIND_STUCK;
	cursor->known = 0;
	unwind_cursor_set(cursor, machine->pc, pc & machine->address_mask);
	unwind_cursor_set(cursor, machine->fp, fp);
	unwind_cursor_set(cursor, machine->sp, record + 16);
	/* With a link register, the record need not be at the frame's top: that is just a bound. */
	if (machine->link != machine->pc)
		cursor->known &= ~BIT(machine->sp);
	cursor->is_at_return = true;
	cursor->is_on_fp_chain = true;
	return UNWIND_STEPPED;
}

enum unwind_outcome unwind_cursor_leave_leaf(struct unwind_cursor *cursor,
					     struct stack_window *window)
{
	const struct unwind_machine *machine = cursor->machine;
	uint64_t caller = cursor->registers[machine->link] & machine->address_mask;
	uint64_t saved;

	if (load(window, cursor->registers[machine->fp] + 8, &saved) &&
	    (saved & machine->address_mask) == caller)
		return follow_frame_pointer(cursor, window);
	/* It may have moved the stack pointer all the same. */
	cursor->known &= BIT(machine->fp);
	unwind_cursor_set(cursor, machine->pc, caller);
	cursor->is_at_return = cursor->is_on_fp_chain = true;
	return UNWIND_STEPPED;
}

static enum unwind_outcome leave_signal(struct unwind_cursor *cursor, struct stack_window *window)
{
	const struct unwind_machine *machine = cursor->machine;
	struct unwind_cursor interrupted = { machine };
	uint64_t context = cursor->registers[machine->sp] + machine->signal_context;

	if (!knows(cursor, machine->sp))
		return UNWIND_STUCK;
	for (unsigned i = 0; i < machine->register_count; i++) {
		uint64_t value;

		if (!load(window, context + 8 * i, &value))
			return UNWIND_OUT_OF_STACK;
		unwind_cursor_set(&interrupted, machine->signal_order[i], value);
	}
	*cursor = interrupted;
	return UNWIND_STEPPED;
}

enum unwind_outcome unwind_cursor_step(struct unwind_cursor *cursor, const struct unwind_rule *rule,
				       struct stack_window *window)
{
	switch (rule->kind) {
	case RULE_STEP:
		return follow_rule(cursor, rule, window);
	case RULE_OUTERMOST:
		return UNWIND_FINISHED;
	case RULE_SIGNAL:
		return leave_signal(cursor, window);
	default:
		return follow_frame_pointer(cursor, window);
	}
}
