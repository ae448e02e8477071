/*
 * Carries a plan out in tracefs. Events go to a private instance that the kernel stops if we die.
 * Markers go to a second one that it does not stop, because a stopped instance with
 * copy_trace_marker makes every program's marker writes fail.
 */
#pragma once

#include "ftrace/dynamic.h"
#include "ftrace/plan.h"
#include "kernel/tracefs/instance.h"

/* Besides the named ones: the private instance, that for markers, and the top level. */
#define MOST_LANES (MOST_NAMED_INSTANCES + 3)

/* One kernel buffer that the recording reads. */
struct lane {
	struct instance instance;
	bool has_events, has_markers, has_graph;
	uint32_t size_kb; /* of each CPU's buffer */
};

struct setup {
	int top; /* borrowed, as are the next two */
	struct ftrace_plan *plan;
	const struct source_env *env;
	struct lane lanes[MOST_LANES];
	size_t lane_count;
	struct lane *marker_lane; /* NULL if no markers arrive */
	char clock[16];		  /* as trace_clock spells it */
	struct dynamic_events dynamic;
};

/* Makes the buffers; no event is enabled yet. setup_release must follow. */
int setup_prepare(struct setup *setup, struct error *err);
/*
 * Sets their clocks and sizes, which waits for up to three RCU grace periods each. Meanwhile
 * another thread may use the notes and the plan's events.
 */
int setup_reset_buffers(struct setup *setup, struct error *err);
/* Enables events and the tracer. Pipes must be opened after this. ENODEV: nothing would come. */
int setup_enable(struct setup *setup, struct error *err);
int setup_turn_on(struct setup *setup, struct error *err);
void setup_turn_off(struct setup *setup);
/* The pipes must be closed first. */
void setup_release(struct setup *setup);
