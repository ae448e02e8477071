/* The frame, with its unwind rule, for each address that has been seen lately. */
#pragma once

#include "perf/batch.h"
#include "perf/unwind/rule_finder.h"

struct frame_cache;

/* New frames are listed in `batch` for naming. `machine` may be NULL. NULL: out of memory. */
struct frame_cache *frame_cache_new(const struct unwind_machine *machine,
				    struct sample_batch *batch);
void frame_cache_free(struct frame_cache *cache); /* NULL is fine */

/* Frames that were got before this call may be freed by it. It makes room for one stack. */
void frame_cache_begin_stack(struct frame_cache *cache);
/* `offset` is in the file, or an address where there is none. NULL: out of memory. */
struct stack_frame *frame_cache_get(struct frame_cache *cache, struct binary *binary,
				    uint64_t offset);
