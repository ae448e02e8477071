/* Stacks and their frames. They pass between threads, and are counted by reference. */
#pragma once

#include <stdatomic.h>

#include "perf/elf/elf_file.h"
#include "perf/unwind/rule.h"
#include "protos/wire.h"

/* What the trace says about a file of code. */
struct code_module {
	atomic_uint references;
	uint32_t id;
	uint64_t load_bias;
	struct elf_build_id build_id;
	char path[];
};

struct stack_frame {
	atomic_uint references;
	uint32_t id;

	/* The sampling thread's. With the two above, they are all that a walk touches. */
	uint64_t cache_offset;
	uint32_t cache_owner;
	bool was_reused;
	struct unwind_rule rule;

	uint64_t address; /* as the module's own tables give it; 0 in the kernel */
	struct code_module *module;
	char *name; /* set before the loop sees it; NULL if memory ran out */
};

/* Why a stack lacks its outer frames, with the trace's numbers. */
enum stack_cut {
	STACK_WHOLE = 0,
	STACK_PAST_COPY = ENUM_PerfSample_UNWIND_ERROR_MEMORY_INVALID,
	STACK_NO_RULE = ENUM_PerfSample_UNWIND_ERROR_UNWIND_INFO,
	STACK_FOREIGN = ENUM_PerfSample_UNWIND_ERROR_UNSUPPORTED,
	STACK_UNMAPPED = ENUM_PerfSample_UNWIND_ERROR_INVALID_MAP,
	STACK_TOO_DEEP = ENUM_PerfSample_UNWIND_ERROR_MAX_FRAMES_EXCEEDED,
};

#define STACK_MOST_FRAMES 512

struct call_stack {
	atomic_uint references;
	enum stack_cut cut;
	size_t count;
	struct stack_frame *frames[]; /* innermost first */
};

/* These return NULL when memory runs out, and the releases take NULL. */
struct code_module *code_module_new(const char *path, const struct elf_file *file /* or NULL */);
void code_module_release(struct code_module *module);
struct stack_frame *stack_frame_new(struct code_module *module);
void stack_frame_release(struct stack_frame *frame);
struct call_stack *call_stack_new(struct stack_frame *const *frames, size_t count,
				  enum stack_cut cut);
void call_stack_release(struct call_stack *stack);

#define RETAIN(object)                                                                      \
	({                                                                                  \
		__auto_type retained_ = (object);                                           \
		atomic_fetch_add_explicit(&retained_->references, 1, memory_order_relaxed); \
		retained_;                                                                  \
	})
#define IS_LAST_REFERENCE(object) ((object) && atomic_fetch_sub(&(object)->references, 1) == 1)
