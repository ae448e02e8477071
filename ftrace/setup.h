/*
 * Carries a plan out in tracefs. Events go to a private instance that the kernel stops if we die.
 * Markers go to a second one that it does not stop, because a stopped instance with
 * copy_trace_marker makes every program's marker writes fail.
 */
#pragma once

#include <time.h>

#include "ftrace/defined_events.h"
#include "ftrace/plan.h"
#include "kernel/tracefs/instance.h"
#include "kernel/tracefs/page_reader.h"

/* Besides the named ones: the private instance, that for markers, and the top level. */
#define MOST_BUFFERS (MOST_NAMED_INSTANCES + 3)

/* One kernel buffer that the recording reads. */
struct ftrace_buffer {
	struct held_instance instance;
	struct page_reader reader; /* every buffer's has the same CPUs */
	bool has_events, has_markers, has_graph;
	bool throttles_rss;
	uint32_t size_kb; /* of each CPU's buffer */
};

struct setup {
	struct tracefs_instance *top; /* borrowed, as are the next two */
	struct ftrace_plan *plan;
	const struct source_env *env;
	struct ftrace_buffer buffers[MOST_BUFFERS];
	size_t buffer_count;
	struct ftrace_buffer *marker_buffer; /* NULL if no markers arrive */
	char clock[16];			     /* as trace_clock spells it */
	struct dynamic_events dynamic;
};

/* Makes the buffers; no event is enabled yet. setup_release must follow. */
int setup_prepare(struct setup *setup, struct error *err);
/*
 * Sets their clocks and sizes, which waits for up to three RCU grace periods each. Meanwhile
 * another thread may use the notes and the plan's events.
 */
int setup_reset_buffers(struct setup *setup, struct error *err);
/* Enables events and the tracer. ENODEV: nothing would come. */
int setup_enable(struct setup *setup, struct error *err);
/* Comes after that, since an open pipe keeps the tracer from changing. */
int setup_open_pipes(struct setup *setup, size_t page_size, struct error *err);
int setup_turn_on(struct setup *setup, struct error *err);
void setup_turn_off(struct setup *setup);

void setup_release(struct setup *setup);

/* The clock of its events; -1 if only tracefs can read it. */
clockid_t setup_clock_id(const struct setup *setup);
/* No event so far has a later time. */
uint64_t setup_now_ns(const struct setup *setup);
