#include "perf/call_stack.h"

#include <stdlib.h>

static atomic_uint last_id;

struct code_module *code_module_new(const char *path, const struct elf_file *file)
{
	size_t size = strlen(path) + 1;
	struct code_module *module = calloc(1, sizeof(*module) + size);

	if (!module)
		return NULL;
	module->references = 1;
	module->id = ++last_id;
	memcpy(module->path, path, size);
	if (file) {
		module->load_bias = file->code_bias;
		module->build_id = file->build_id;
	}
	return module;
}

void code_module_release(struct code_module *module)
{
	if (IS_LAST_REFERENCE(module))
		free(module);
}

struct stack_frame *stack_frame_new(struct code_module *module)
{
	struct stack_frame *frame = module ? malloc(sizeof(*frame)) : NULL;

	if (frame)
		*frame = (struct stack_frame){ 1, ++last_id, .module = RETAIN(module) };
	return frame;
}

void stack_frame_release(struct stack_frame *frame)
{
	if (!IS_LAST_REFERENCE(frame))
		return;
	code_module_release(frame->module);
	free(frame->name);
	free(frame);
}

struct call_stack *call_stack_new(struct stack_frame *const *frames, size_t count,
				  enum stack_cut cut)
{
	struct call_stack *stack = malloc(sizeof(*stack) + count * sizeof(void *));

	if (!stack)
		return NULL;
	atomic_init(&stack->references, 1);
	stack->cut = cut;
	stack->count = count;
	for (size_t i = 0; i < count; i++)
		stack->frames[i] = RETAIN(frames[i]);
	return stack;
}

void call_stack_release(struct call_stack *stack)
{
	if (!IS_LAST_REFERENCE(stack))
		return;
	for (size_t i = 0; i < stack->count; i++)
		stack_frame_release(stack->frames[i]);
	free(stack);
}
