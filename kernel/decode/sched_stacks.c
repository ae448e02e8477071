#include "kernel/decode/sched_stacks.h"

#include <stdlib.h>

#include "kernel/decode/descriptor.h"
#include "trace/blocked_stack.h"

#define MAX_STACKS 4096 /* then they are all learnt anew */
#define MAX_FRAMES 96
#define MAX_TRACER_FRAMES 12
#define WAKING_STACK_NUMBER FIRST_DENSE_NUMBER /* no event has the id 0 */

static void release_stack(void *value)
{
	free((void *)((struct sched_stack *)value)->text.data);
}

void sched_stacks_clear(struct map *stacks)
{
	map_clear(stacks, release_stack);
}

/* A return address can lie just past the end of its function. */
static struct span name_of_caller(struct addresses *addresses, uint64_t address)
{
	const struct kernel_function *function = addresses_function(addresses, address - 1);

	return function && function->name ? span_of(function->name, function->name_size)
					  : span_of_text("?");
}

/* How many frames of the tracer itself come first depends on the kernel and its compiler. */
static size_t first_frame(struct addresses *addresses, const uint64_t *frames, size_t count)
{
	for (size_t i = 0; i < MIN(count, MAX_TRACER_FRAMES); i++) {
		struct span name = name_of_caller(addresses, frames[i]);

		if (span_starts_with(name, "__schedule"))
			return i + 1;
		if (span_starts_with(name, "schedule") || span_starts_with(name, "try_to_wake_up"))
			return i;
	}
	return 0;
}

static bool is_part_of_waiting(struct addresses *addresses, uint64_t address, struct span name)
{
	return kallsyms_is_scheduler(addresses->kallsyms, address - 1) ||
	       span_starts_with(name, "schedule") || span_starts_with(name, "io_schedule");
}

static void describe(struct sched_stack *stack, struct addresses *addresses, const uint64_t *frames,
		     size_t count)
{
	char text[SCHED_STACK_MAX_TEXT];
	size_t size = 0;
	size_t function_at = 0;
	size_t function_size = 0;
	bool has_function = false;

	for (size_t i = first_frame(addresses, frames, count); i < count; i++) {
		struct span name = name_of_caller(addresses, frames[i]);

		if (size + 1 + name.size > sizeof(text))
			break;
		if (size)
			text[size++] = BLOCKED_STACK_SEPARATOR;
		if (!has_function) {
			function_at = size;
			function_size = name.size;
			has_function = !is_part_of_waiting(addresses, frames[i], name);
		}
		stack->is_io_wait |= span_starts_with(name, "io_schedule") ||
				     span_starts_with(name, "mutex_lock_io");
		memcpy(text + size, name.data, name.size);
		size += name.size;
	}
	char *kept = strndup(text, size);
	if (kept) {
		stack->text = span_of(kept, size);
		stack->function = span_of(kept + function_at, function_size);
	}
}

static void learn(struct sched_stack *stack, struct addresses *addresses,
		  const struct copy_step *callers, struct span bytes)
{
	uint64_t frames[MAX_FRAMES];
	size_t count = 0;

	/* Old kernels end the list with all ones. */
	for (size_t at = 0; at < bytes.size; at += callers->element_size) {
		frames[count] = step_element(callers, bytes.data + at);
		count += addresses_is_kernel(addresses, frames[count]);
	}
	stack->index = ++addresses->last_index;
	if (count && addresses->kallsyms && kallsyms_count(addresses->kallsyms))
		describe(stack, addresses, frames, count);
}

struct sched_stack *sched_stacks_find(struct map *stacks, struct addresses *addresses,
				      const struct stack_fields *fields, struct span record)
{
	size_t word_size = fields->callers.element_size;
	struct span bytes;

	if (!step_locate(&fields->callers, record, &bytes))
		return NULL;
	size_t depth = MIN(bytes.size / word_size, MAX_FRAMES);
	if (fields->depth.size)
		depth = MIN(depth, step_number(&fields->depth, record.data));
	bytes.size = depth * word_size;

	struct sched_stack *stack = map_find(stacks, bytes.data, bytes.size);
	if (LIKELY(stack))
		return stack;
	if (map_count(stacks) >= MAX_STACKS)
		sched_stacks_clear(stacks);
	stack = map_put(stacks, bytes.data, bytes.size, NULL);
	if (stack)
		learn(stack, addresses, &fields->callers, bytes);
	return stack;
}

static void name_stack(struct sched_stack *stack, struct bundle *bundle, bool is_blocked)
{
	if (stack->named_in == bundle->serial)
		return;
	stack->named_in = bundle->serial;
	if (is_blocked)
		bundle_add_symbol(bundle, stack->index, stack->function);
	bundle_add_symbol(bundle, stack->index + (is_blocked ? BLOCKED_STACK_OFFSET : 0),
			  stack->text);
}

uint8_t *sched_stack_put_blocked(struct sched_stack *stack, struct bundle *bundle, int32_t tid,
				 uint8_t *out)
{
	uint8_t *body = wire_begin(out, FIELD_FtraceEvent_sched_blocked_reason, 1);

	out = wire_put_number(body, FIELD_SchedBlockedReasonFtraceEvent_pid, (uint32_t)tid);
	out = wire_put_number(out, FIELD_SchedBlockedReasonFtraceEvent_caller, stack->index);
	if (!stack->text.size)
		return end_nested(body, out);
	name_stack(stack, bundle, true);
	return end_nested(body, wire_put_number(out, FIELD_SchedBlockedReasonFtraceEvent_io_wait,
						stack->is_io_wait));
}

uint8_t *sched_stack_put_waking(struct sched_stack *stack, struct bundle *bundle, uint8_t *out)
{
	uint8_t *body = wire_begin(out, WAKING_STACK_NUMBER, 1);

	if (stack->text.size)
		name_stack(stack, bundle, false);
	return end_nested(body, wire_put_number(body, 1, stack->index));
}

uint8_t *sched_stack_describe_waking(uint8_t *out)
{
	struct descriptor descriptor =
		descriptor_begin(out, FIELD_FtraceEventBundle_generic_event_descriptors,
				 WAKING_STACK_NUMBER, "sched", "sched_waking_stack");

	descriptor_add_field(&descriptor, "stack", 1, DESCRIBED_UINT64);
	return descriptor_end(&descriptor);
}
