/*
 * Carries a plan out in tracefs. Events go to a private instance that the kernel stops if we die.
 * Markers go to a second one that it does not stop, because a stopped instance with
 * copy_trace_marker makes every program's marker writes fail.
 */
#pragma once

#include <time.h>

#include "ftrace/buffer.h"
#include "ftrace/defined_events.h"
#include "ftrace/marker_owners.h"
#include "kernel/kallsyms.h"
#include "kernel/raw_page.h"

/* Besides the named ones: the top level, and ours for events, markers, live events and triggers. */
#define MOST_BUFFERS (MOST_NAMED_INSTANCES + 5)

struct setup {
	struct tracefs_instance *top; /* borrowed, as are the next two */
	struct ftrace_plan *plan;
	const struct source_env *env;
	struct ftrace_buffer buffers[MOST_BUFFERS]; /* the recorded ones come first */
	size_t buffer_count;
	struct ftrace_buffer *marker_buffer; /* NULL if none were asked for. It may be yielded. */
	bool top_has_other_tracer;	     /* at the start */
	char clock[16];			     /* as trace_clock spells it */
	struct dynamic_events dynamic;
	struct marker_owners marker_owners;
	struct map event_paths;	   /* of char *, by id; filled once a record has an unknown one */
	struct page_walker walker; /* once the pipes are open */
	struct kallsyms *symbols;  /* the decoder's; may be NULL */
};

/* Makes the buffers; no event is enabled yet. setup_release must follow. */
int setup_prepare(struct setup *setup, struct error *err);
/* Sets their clocks and sizes, which is slow. */
int setup_reset_buffers(struct setup *setup, struct error *err);
/* Enables events and the tracer. ENODEV: nothing would come. */
int setup_enable(struct setup *setup, struct error *err);
/* Comes after that, since an open pipe keeps the tracer from changing. */
int setup_open_pipes(struct setup *setup, struct error *err);
int setup_turn_on(struct setup *setup, struct error *err);
void setup_turn_off(struct setup *setup);

void setup_release(struct setup *setup);

/* The clock of its events; -1 if only tracefs can read it. */
clockid_t setup_clock_id(const struct setup *setup);
/* No event so far has a later time. */
uint64_t setup_now_ns(const struct setup *setup);

struct clock_relation {
	uint64_t trace_ns, to_boot_ns; /* a reading of its clock, and what makes that boot time */
	uint64_t error_ns;
};

struct clock_relation setup_relate_clock(const struct setup *setup);
/* The same for any instance. `clock` is -1 if only the instance can tell its time. */
struct clock_relation clock_relation_of(struct tracefs_instance *dir, clockid_t clock);
