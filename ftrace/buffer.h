/* One kernel buffer that the recording reads, and its settings in tracefs. */
#pragma once

#include "ftrace/plan.h"
#include "kernel/tracefs/instance.h"
#include "kernel/tracefs/page_reader.h"

struct ftrace_buffer {
	struct ftrace_plan *plan; /* borrowed, as are the next two */
	const struct source_env *env;
	const char *clock; /* as trace_clock spells it */

	struct held_instance instance;
	struct page_reader reader; /* every recorded buffer's has the same CPUs */
	bool has_events, has_markers, has_graph;
	bool has_live_events, has_triggers; /* these are read as they come, and not written */
	bool throttles_rss;
	uint32_t size_kb; /* of each CPU's buffer */
};

static inline bool ftrace_buffer_is_recorded(const struct ftrace_buffer *buffer)
{
	return buffer->has_events || buffer->has_markers || buffer->has_graph;
}

/* Its pages stay in the kernel until a file needs them. */
static inline bool ftrace_buffer_is_lazy(const struct ftrace_buffer *buffer)
{
	return buffer->plan->lazy && ftrace_buffer_is_recorded(buffer);
}

/* It wakes its reader for any event. */
static inline bool ftrace_buffer_wakes_at_once(const struct ftrace_buffer *buffer)
{
	return !ftrace_buffer_is_recorded(buffer) ||
	       (buffer->has_markers && buffer->plan->reads_markers_live);
}

/* The times of a trigger's events are not used, so their buffer keeps the clock that it has. */
static inline bool ftrace_buffer_has_clock(const struct ftrace_buffer *buffer)
{
	return ftrace_buffer_is_recorded(buffer) || buffer->has_live_events;
}

/* Even if the clock misleads, after this many pages of one CPU nothing older can be left. */
static inline size_t ftrace_buffer_most_pages(const struct ftrace_buffer *buffer)
{
	return buffer->size_kb * KIB / buffer->reader.page_size * 2 + 8;
}

static inline bool ftrace_buffer_has_only_markers(const struct ftrace_buffer *buffer)
{
	return buffer->has_markers && !buffer->has_events && !buffer->has_graph;
}

static inline bool ftrace_buffer_copies_markers(const struct ftrace_buffer *buffer)
{
	return buffer->has_markers && !buffer->instance.is_borrowed;
}

/* The top level, borrowed for its markers alone. Any other tracer may take it. */
static inline bool ftrace_buffer_is_shared(const struct ftrace_buffer *buffer)
{
	return buffer->instance.is_borrowed && ftrace_buffer_has_only_markers(buffer);
}

static inline bool ftrace_buffer_is_preserved(const struct ftrace_buffer *buffer)
{
	return buffer->plan->preserve && buffer->instance.is_borrowed && buffer->has_events;
}

/* These are the steps of its life, in order. */
int ftrace_buffer_prepare(struct ftrace_buffer *buffer, struct error *err);
/* Sets its clock, which empties it, and its size. That waits for up to three RCU grace periods. */
int ftrace_buffer_reset(struct ftrace_buffer *buffer, struct error *err);
/* Refuses a user's filter with the kernel's explanation. */
int ftrace_buffer_try_filters(struct ftrace_buffer *buffer, struct error *err);
/* 1 if anything that was asked for will come, 0 if not, or -code. */
int ftrace_buffer_enable(struct ftrace_buffer *buffer, struct error *err);
int ftrace_buffer_turn_on(struct ftrace_buffer *buffer, struct error *err);
void ftrace_buffer_turn_off(struct ftrace_buffer *buffer);
void ftrace_buffer_disable(struct ftrace_buffer *buffer);

/* Whether one of its events is off, or gone, although the kernel had accepted it. */
bool ftrace_buffer_lacks_events(struct ftrace_buffer *buffer);
/* Takes the steps again after another program has undone them. Keeps the pages if it can. */
int ftrace_buffer_restore(struct ftrace_buffer *buffer, struct error *err);

/* Explains why the kernel refused the event's filter, which was written to `path`. */
int ftrace_buffer_refuse_filter(const struct ftrace_buffer *buffer, const char *path,
				const struct planned_event *event, int code, struct error *err);
