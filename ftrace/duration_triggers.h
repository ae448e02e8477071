/* Finds slow slices, system calls and waits for a CPU in the pages that are read as they come. */
#pragma once

#include "ftrace/setup.h"

struct duration_triggers;

/* After the pipes are open. */
struct duration_triggers *duration_triggers_new(struct setup *setup, struct error *err);

/* NULL is fine for the rest. */
void duration_triggers_free(struct duration_triggers *triggers);
bool duration_triggers_read(const struct duration_triggers *triggers,
			    const struct ftrace_buffer *buffer);
/* For a buffer that it reads: a sink that looks at each page, and hands it on to `next`. */
struct page_sink *duration_triggers_sink(struct duration_triggers *triggers,
					 const struct ftrace_buffer *buffer,
					 struct page_sink *next);
/* Those buffers have been read up to this CLOCK_BOOTTIME. */
void duration_triggers_judge(struct duration_triggers *triggers, uint64_t complete_ns);
/* Events are missing, so nothing that has begun can be judged. */
void duration_triggers_forget(struct duration_triggers *triggers);
