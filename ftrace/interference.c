#include "ftrace/interference.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/units.h"
#include "ftrace/cpumask.h"

#define FULL_CHECK_NS NS_PER_S
#define FEW_EVENTS 24
#define MOST_GAPS_NOTED 8
/* Taking the top level back empties it, and its last user may still want to read it. */
#define UNREAD_TRACE_NS (600 * NS_PER_S)

static struct buffer_baseline *baseline_of(struct interference *interference,
					   const struct ftrace_buffer *buffer)
{
	return &interference->baselines[buffer - interference->setup->buffers];
}

/* Makes *known the file's value. True if that is another than before. */
static bool has_changed(struct tracefs_instance *dir, const char *path, char **known)
{
	char *value;

	if (tracefs_get(dir, path, &value) < 0)
		return false;
	bool is_new = *known && strcmp(*known, value) != 0;
	free(*known);
	*known = value;
	return is_new;
}

static bool was_emptied(const struct ftrace_buffer *buffer, struct buffer_baseline *baseline)
{
	const struct cpu_pipe *pipes = buffer->reader.pipes.items;
	struct ring_stats before = baseline->counters;
	struct ring_stats *now = &baseline->counters;

	if (!before.entries && !before.read_events)
		baseline->witness = (baseline->witness + 1) % buffer->reader.pipes.count;
	if (!ring_stats_read(buffer->instance.dir, pipes[baseline->witness].cpu, now))
		return false;
	return now->read_events < before.read_events || now->overrun < before.overrun ||
	       (!now->overrun &&
		now->read_events + now->entries < before.read_events + before.entries);
}

/* Reading set_event walks all of the kernel's events, and costs as much as dozens of their files.
 */
static bool has_few_events(const struct ftrace_buffer *buffer)
{
	return !buffer->has_events || map_count(&buffer->plan->events) <= FEW_EVENTS;
}

static void take_baseline(const struct ftrace_buffer *buffer, struct buffer_baseline *baseline)
{
	if (!has_few_events(buffer))
		has_changed(buffer->instance.dir, "set_event", &baseline->events);
	has_changed(buffer->instance.dir, "tracing_cpumask", &baseline->cpumask);
	baseline->counters = (struct ring_stats){ 0 };
	baseline->checked_ns = baseline->fully_checked_ns = clock_boot_ns();
}

static void check_top(struct tracefs_instance *top, struct notes *notes)
{
	if (tracefs_is(top, "tracing_on", "0"))
		notes_add(notes, NOTE_WARNING,
			  "programs' writes to trace_marker fail, and some will give up, since the "
			  "top-level ftrace buffer is off; write 1 to tracing_on in tracefs");
	else if (!cpumask_has_all(top))
		notes_add(notes, NOTE_WARNING,
			  "programs' writes to trace_marker fail on the CPUs that the top-level "
			  "tracing_cpumask leaves out; add them there in tracefs");
}

void interference_init(struct interference *interference, struct setup *setup)
{
	*interference = (struct interference){ setup, clock_boot_ns() };
	for (size_t i = 0; i < setup->buffer_count; i++) {
		take_baseline(&setup->buffers[i], &interference->baselines[i]);
		interference->baselines[i].tracing_on_fd =
			tracefs_open(setup->buffers[i].instance.dir, "tracing_on", O_RDONLY);
		if (ftrace_buffer_copies_markers(&setup->buffers[i]))
			check_top(setup->top, setup->env->notes);
		/* What another recording leaves behind is nobody's trace. */
		if (!setup->top_has_other_tracer)
			interference->baselines[i].free_since_ns = UINT64_MAX;
	}
}

void interference_release(struct interference *interference)
{
	for (size_t i = 0; interference->setup && i < interference->setup->buffer_count; i++) {
		fd_cleanup(&interference->baselines[i].tracing_on_fd);
		free(interference->baselines[i].events);
		free(interference->baselines[i].cpumask);
	}
}

static bool is_switched_off(const struct buffer_baseline *baseline)
{
	char state;

	return pread(baseline->tracing_on_fd, &state, 1, 0) == 1 && state == '0';
}

/* The words for what was done to the buffer; NULL if nothing was. */
static const char *find_change(struct ftrace_buffer *buffer, struct buffer_baseline *baseline)
{
	struct tracefs_instance *dir = buffer->instance.dir;

	if ((has_few_events(buffer) || has_changed(dir, "set_event", &baseline->events)) &&
	    ftrace_buffer_lacks_events(buffer))
		return "disabled events in";
	if (ftrace_buffer_copies_markers(buffer) &&
	    tracefs_is(dir, "options/copy_trace_marker", "0"))
		return "stopped the markers for";
	if (has_changed(dir, "tracing_cpumask", &baseline->cpumask))
		return "changed the CPUs of";
	AUTO_FREE char *clock = NULL;
	if (ftrace_buffer_has_clock(buffer) && tracefs_get(dir, "trace_clock", &clock) == 0 &&
	    strcmp(clock, buffer->clock) != 0)
		return "changed the clock of";
	return was_emptied(buffer, baseline) ? "emptied" : NULL;
}

static struct units_text time_of(const struct interference *interference, uint64_t boot_ns)
{
	return units_time(boot_ns - MIN(boot_ns, interference->started_ns));
}

static void repair(struct interference *interference, struct ftrace_buffer *buffer,
		   const char *change, uint64_t since_ns)
{
	const struct source_env *env = buffer->env;
	const char *missing = ftrace_buffer_has_only_markers(buffer) ? "markers"
			      : ftrace_buffer_is_recorded(buffer)    ? "events"
								     : "names and triggers";
	struct error err;

	if (ftrace_buffer_restore(buffer, &err) < 0)
		notes_add(env->notes, NOTE_SHORTFALL, "recording could not resume: %s", err.text);
	if (ftrace_buffer_is_recorded(buffer))
		writer_count_lost(env->writer, 0, COUNT_AT_LEAST, NULL);
	if (interference->gap_count++ >= MOST_GAPS_NOTED)
		notes_add(env->notes, NOTE_SHORTFALL, "other programs made further gaps");
	else
		notes_add(env->notes, NOTE_SHORTFALL,
			  "another program %s the kernel's buffer between %s and %s into the "
			  "recording; tracetap put that right, but %s are missing there",
			  change, time_of(interference, since_ns).text,
			  time_of(interference, clock_boot_ns()).text, missing);
	take_baseline(buffer, baseline_of(interference, buffer));
}

static void yield_top(struct interference *interference, struct ftrace_buffer *buffer)
{
	const struct source_env *env = buffer->env;

	instance_yield(&buffer->instance);
	baseline_of(interference, buffer)->free_since_ns = 0;
	writer_count_lost(env->writer, 0, COUNT_AT_LEAST, NULL);
	notes_add(env->notes, NOTE_SHORTFALL,
		  "markers are not recorded from %s on: they need the top-level ftrace buffer "
		  "here, and tracetap has left that to another tracer",
		  time_of(interference, clock_boot_ns()).text);
}

static bool take_top(struct interference *interference, struct ftrace_buffer *buffer)
{
	struct buffer_baseline *baseline = baseline_of(interference, buffer);
	struct held_instance *top = &buffer->instance;
	uint64_t now_ns = clock_boot_ns();
	struct error err;

	if (now_ns - baseline->fully_checked_ns < FULL_CHECK_NS)
		return false;
	baseline->fully_checked_ns = now_ns;
	if (instance_is_in_use(top->dir)) {
		baseline->free_since_ns = 0;
		return false;
	}
	baseline->free_since_ns = baseline->free_since_ns ?: now_ns;
	bool may_be_wanted = baseline->free_since_ns != UINT64_MAX &&
			     now_ns - baseline->free_since_ns < UNREAD_TRACE_NS;
	if ((may_be_wanted && instance_holds_events(top->dir)) || instance_take(top, &err) < 0)
		return false;
	if (ftrace_buffer_prepare(buffer, &err) < 0 || ftrace_buffer_reset(buffer, &err) < 0 ||
	    ftrace_buffer_turn_on(buffer, &err) < 0) {
		instance_yield(top);
		return false;
	}
	notes_add(buffer->env->notes, NOTE_WARNING,
		  "the top-level ftrace buffer is free, so markers are recorded from %s on",
		  time_of(interference, clock_boot_ns()).text);
	take_baseline(buffer, baseline);
	return true;
}

bool interference_check(struct interference *interference, struct ftrace_buffer *buffer,
			bool is_busy)
{
	struct buffer_baseline *baseline = baseline_of(interference, buffer);
	struct tracefs_instance *dir = buffer->instance.dir;
	uint64_t since_ns = baseline->checked_ns;
	const char *change = NULL;

	if (buffer->instance.is_yielded)
		return take_top(interference, buffer);
	if (ftrace_buffer_is_shared(buffer) && instance_is_tracing(dir)) {
		yield_top(interference, buffer);
		return false;
	}
	baseline->checked_ns = clock_boot_ns();
	if (is_switched_off(baseline)) {
		change = "switched off";
	} else if (!is_busy || baseline->checked_ns - baseline->fully_checked_ns >= FULL_CHECK_NS) {
		since_ns = baseline->fully_checked_ns;
		baseline->fully_checked_ns = baseline->checked_ns;
		change = find_change(buffer, baseline);
		if (ftrace_buffer_copies_markers(buffer))
			check_top(interference->setup->top, buffer->env->notes);
	}
	if (change)
		repair(interference, buffer, change, since_ns);
	return change;
}
