#include "perf/sampling/stack_walker.h"

#define KERNEL_CHAIN_LIMIT PERF_MAX_STACK_DEPTH

struct stack_walk {
	struct stack_walker *walker;
	const struct sample_record *sample;
	struct address_space *space;
	struct code_mapping *last_mapping;
	bool is_out_of_memory;
	size_t count;
	struct stack_frame *frames[STACK_MOST_FRAMES];
};

bool stack_walker_init(struct stack_walker *walker, const struct unwind_machine *machine,
		       struct address_spaces *spaces, struct sample_batch *batch)
{
	/* Readers know the kernel by this path. */
	*walker = (struct stack_walker){ machine, spaces, frame_cache_new(machine, batch),
					 binary_new(BINARY_KERNEL, "kernel") };
	return walker->cache && walker->kernel;
}

void stack_walker_release(struct stack_walker *walker)
{
	frame_cache_free(walker->cache);
	binary_release(walker->kernel);
}

static void begin_walk(struct stack_walk *walk, struct stack_walker *walker,
		       const struct sample_record *sample)
{
	walk->walker = walker;
	walk->sample = sample;
	walk->space = NULL;
	walk->last_mapping = NULL;
	walk->is_out_of_memory = false;
	walk->count = 0;
	frame_cache_begin_stack(walker->cache);
}

static enum stack_cut add_frame(struct stack_walk *walk, struct binary *binary, uint64_t offset)
{
	if (walk->count == STACK_MOST_FRAMES)
		return STACK_TOO_DEEP;

	struct stack_frame *frame =
		binary ? frame_cache_get(walk->walker->cache, binary, offset) : NULL;
	walk->is_out_of_memory |= !frame;
	if (!frame)
		return STACK_NO_RULE;
	walk->frames[walk->count++] = frame;
	return STACK_WHOLE;
}

static struct code_mapping *find_mapping(struct stack_walk *walk, uint64_t address)
{
	struct code_mapping *last = walk->last_mapping;

	if (last && address >= last->start && address < last->end)
		return last;
	if (!walk->space) {
		walk->space = address_spaces_get(walk->walker->spaces, walk->sample->pid);
		if (!walk->space)
			return NULL;
		address_spaces_load(walk->walker->spaces, walk->space, walk->sample->tid);
	}
	return walk->last_mapping = address_space_find(walk->space, address);
}

static enum stack_cut add_user_frame(struct stack_walk *walk, uint64_t address)
{
	struct code_mapping *mapping = find_mapping(walk, address);
	const struct sample_record *sample = walk->sample;

	if (!mapping)
		return STACK_UNMAPPED;
	if (UNLIKELY(!mapping->was_sought))
		code_mapping_seek(mapping, sample->tid);
	/* A JIT may keep its code in a memfd. */
	if (!mapping->binary ||
	    (!mapping->binary->file && strncmp(mapping->binary->path, "/memfd:", 7) == 0))
		return add_frame(walk,
				 address_space_generated(walk->space, sample->tid, sample->time_ns),
				 address);
	return add_frame(walk, mapping->binary, address - mapping->start + mapping->offset);
}

/* The kernel's own walk: its frames, and a program's if it was asked to follow frame pointers. */
static enum stack_cut add_chain(struct stack_walk *walk)
{
	const struct sample_record *sample = walk->sample;
	uint64_t context = 0;
	enum stack_cut cut = STACK_WHOLE;
	size_t depth = 0;
	bool is_return = false;

	for (size_t i = 0; i < sample->chain_size && cut == STACK_WHOLE; i++) {
		uint64_t address = sample->chain[i];

		if (address >= PERF_CONTEXT_MAX) {
			context = address;
			is_return = false;
			continue;
		}
		if (context == PERF_CONTEXT_KERNEL && address)
			cut = add_frame(walk, walk->walker->kernel, address - is_return);
		else if (context == PERF_CONTEXT_USER && address)
			cut = add_user_frame(walk, address - is_return);
		is_return = true;
		depth++;
	}
	return cut ?: depth >= KERNEL_CHAIN_LIMIT ? STACK_TOO_DEEP : STACK_WHOLE;
}

/* After any call, the link register would point into the function itself. arm64's vdso is such
 * code. */
static bool is_leaf_without_rule(struct stack_walk *walk, const struct unwind_cursor *cursor,
				 const struct unwind_rule *rule)
{
	const struct unwind_machine *machine = cursor->machine;
	const struct code_mapping *own = walk->last_mapping;

	if (machine->link == machine->pc || rule->kind != RULE_UNKNOWN || cursor->is_at_return)
		return false;

	const struct code_mapping *callers =
		find_mapping(walk, cursor->registers[machine->link] & machine->address_mask);
	return callers && callers != own;
}

static enum stack_cut add_unwound(struct stack_walk *walk, struct unwind_cursor *cursor,
				  struct stack_window *window, bool ignores_rules)
{
	static const struct unwind_rule no_rule = { RULE_UNKNOWN };

	for (;;) {
		enum stack_cut cut = add_user_frame(walk, unwind_cursor_address(cursor));

		if (cut != STACK_WHOLE)
			return cut;

		const struct unwind_rule *rule = &walk->frames[walk->count - 1]->rule;
		if (ignores_rules && rule->kind == RULE_STEP)
			rule = &no_rule;
		switch (is_leaf_without_rule(walk, cursor, rule)
				? unwind_cursor_leave_leaf(cursor, window)
				: unwind_cursor_step(cursor, rule, window)) {
		case UNWIND_STEPPED:
			break;
		case UNWIND_FINISHED:
			return STACK_WHOLE;
		case UNWIND_OUT_OF_STACK:
			return ignores_rules ? STACK_NO_RULE : STACK_PAST_COPY;
		case UNWIND_STUCK:
			return STACK_NO_RULE;
		}
	}
}

static enum stack_cut add_copied_stack(struct stack_walk *walk, bool ignores_rules,
				       struct unwind_cursor *cursor)
{
	const struct unwind_machine *machine = walk->walker->machine;
	const struct sample_record *sample = walk->sample;

	cursor->machine = machine;
	cursor->known = 0;
	cursor->is_at_return = cursor->is_on_fp_chain = false;
	for (unsigned i = 0; i < machine->register_count; i++)
		unwind_cursor_set(cursor, machine->perf_order[i], sample->registers[i]);
	/* The kernel's workers in a process, as io_uring has them, never ran its code. */
	if (!cursor->registers[machine->pc])
		return STACK_WHOLE;
	if (sample->abi != PERF_SAMPLE_REGS_ABI_64)
		return add_user_frame(walk, cursor->registers[machine->pc]) ?: STACK_FOREIGN;

	struct stack_window window = { cursor->registers[machine->sp], sample->stack };
	return add_unwound(walk, cursor, &window, ignores_rules);
}

static struct call_stack *end_walk(const struct stack_walk *walk, enum stack_cut cut)
{
	return walk->is_out_of_memory ? NULL : call_stack_new(walk->frames, walk->count, cut);
}

struct call_stack *stack_walker_walk(struct stack_walker *walker,
				     const struct sample_record *sample, bool ignores_rules,
				     struct unwind_cursor *cursor)
{
	struct stack_walk walk;

	begin_walk(&walk, walker, sample);

	enum stack_cut cut = add_chain(&walk);
	if (cut == STACK_WHOLE && sample->abi != PERF_SAMPLE_REGS_ABI_NONE)
		cut = add_copied_stack(&walk, ignores_rules, cursor);
	return end_walk(&walk, cut);
}

struct call_stack *stack_walker_extend(struct stack_walker *walker, const struct call_stack *inner,
				       size_t kept, const struct sample_record *thread,
				       struct unwind_cursor *cursor, struct stack_window *window)
{
	struct stack_walk walk;

	begin_walk(&walk, walker, thread);
	memcpy(walk.frames, inner->frames, kept * sizeof(void *));
	walk.count = kept;
	return end_walk(&walk, add_unwound(&walk, cursor, window, false));
}
