#include "ftrace/drain.h"

#include <stdlib.h>

#include "base/clock.h"

#define PAGES_PER_VISIT 64   /* then the next CPU has its turn */
#define PAGES_PER_TURN 256   /* then the rest of the program has */
#define BUSY_PAGES 16	     /* in a period */
#define QUIET_PERIOD_MS 2500 /* linux.process_stats waits three seconds for a read */
#define INODE_PERIOD_MS 1000 /* files are easiest to name while they are open */
#define BLIND_PERIOD_MS 100  /* where the kernel may fail to wake us */
#define REST_MS 10	     /* of a pipe that woke us for next to nothing */
#define LONG_REST_MS 100
#define DURATION_PERIOD_MS 100 /* a duration is judged once every CPU has been read past it */
#define STREAM_PERIOD_MS 5000
#define SHORTEST_STREAM_PERIOD_MS 100

enum wakeup {
	WAKEUP_NEVER,
	WAKEUP_WHEN_FILLING,
	WAKEUP_AT_ONCE, /* so a pipe that has not woken us is empty */
};

struct drained_pipe {
	struct drained_buffer *owner;
	struct cpu_pipe *pipe;
	struct watch watch;

	/* A read in progress. It ends at an event after `until`, or when the pipe is empty. */
	bool is_due, was_woken;
	uint64_t until_ns, until_boot_ns;
	size_t pages_read;

	uint64_t complete_boot_ns;
};

struct drained_buffer {
	struct drain *drain;
	struct ftrace_buffer *buffer;
	struct page_sink *sink;
	struct drained_pipe *pipes;
	size_t pipe_count;
	enum wakeup wakeup;
	struct timer tick, end_of_rest;
	size_t early_ticks;
	size_t pages_in_period;
};

struct drain {
	struct setup *setup;
	struct loop *loop;
	struct drain_hooks hooks;
	struct drained_buffer buffers[MOST_BUFFERS];
	ARRAY(struct drained_pipe *) pipes;
	size_t next_pipe, due_count;
	struct timer next_turn;
};

static void make_due(struct drained_pipe *pipe, uint64_t boot_ns, uint64_t trace_ns)
{
	pipe->owner->drain->due_count += !pipe->is_due;
	pipe->is_due = true;
	pipe->until_boot_ns = boot_ns;
	pipe->until_ns = ftrace_buffer_has_clock(pipe->owner->buffer) ? trace_ns : UINT64_MAX;
	pipe->pages_read = 0;
}

static void make_all_due(struct drained_buffer *drained, bool trusts_wakeups)
{
	uint64_t boot_ns = clock_boot_ns();
	uint64_t trace_ns = setup_now_ns(drained->drain->setup);

	for (size_t i = 0; i < drained->pipe_count; i++) {
		struct drained_pipe *pipe = &drained->pipes[i];

		/* The margin is for a wake-up that is on its way. */
		if (trusts_wakeups && pipe->watch.loop && !pipe->is_due)
			pipe->complete_boot_ns =
				MAX(pipe->complete_boot_ns, boot_ns - REST_MS * NS_PER_MS);
		else
			make_due(pipe, boot_ns, trace_ns);
	}
}

static void start_watching(struct drained_pipe *pipe)
{
	struct error unused; /* the timer still drains it */

	if (pipe->owner->wakeup != WAKEUP_NEVER && pipe->pipe->is_online && !pipe->watch.loop)
		watch_start(&pipe->watch, pipe->owner->drain->loop, pipe->pipe->fd, EPOLLIN,
			    &unused);
}

static uint64_t rest_ms(const struct ftrace_buffer *buffer)
{
	/* Names can wait, and a storm of matches should give few triggers. */
	if (buffer->has_live_events && buffer->plan->watches_durations)
		return REST_MS;
	if (!ftrace_buffer_is_recorded(buffer) && buffer->has_live_events != buffer->has_triggers)
		return LONG_REST_MS;
	return REST_MS;
}

static void finish_read(struct drained_pipe *pipe)
{
	struct drained_buffer *owner = pipe->owner;

	pipe->is_due = false;
	pipe->complete_boot_ns = pipe->until_boot_ns;
	owner->drain->due_count--;
	/* Some kernels call a pipe ready too soon. */
	if (pipe->was_woken && pipe->pages_read < (owner->wakeup == WAKEUP_AT_ONCE ? 32 : 2)) {
		watch_cancel(&pipe->watch);
		if (!timer_is_pending(&owner->end_of_rest))
			timer_after(&owner->end_of_rest, owner->drain->loop,
				    rest_ms(owner->buffer));
	}
	pipe->was_woken = false;
}

/* Returns the number of pages. */
static size_t visit(struct drained_pipe *pipe)
{
	struct ftrace_buffer *buffer = pipe->owner->buffer;
	size_t most_pages = ftrace_buffer_most_pages(buffer);
	bool was_online = pipe->pipe->is_online;
	struct pages_read read = { .is_done = true };

	if (!buffer->instance.is_yielded)
		read = page_reader_read(&buffer->reader, pipe->pipe, pipe->owner->sink,
					pipe->until_ns, MIN(PAGES_PER_VISIT, most_pages));
	if (!was_online)
		start_watching(pipe);
	pipe->pages_read += read.count;
	pipe->owner->pages_in_period += read.count;
	if (read.is_done || pipe->pages_read >= most_pages)
		finish_read(pipe);
	return read.count;
}

static void take_turn(void *context)
{
	struct drain *drain = context;
	struct ftrace_buffer *markers = drain->setup->marker_buffer;
	bool has_markers = false;

	for (size_t pages = 0; drain->due_count && pages < PAGES_PER_TURN;) {
		struct drained_pipe *pipe = drain->pipes.items[drain->next_pipe];
		size_t read = pipe->is_due ? visit(pipe) : 0;

		drain->next_pipe = (drain->next_pipe + 1) % drain->pipes.count;
		has_markers |= read && pipe->owner->buffer == markers;
		pages += read;
	}
	if (markers && ftrace_buffer_is_shared(markers))
		page_reader_close_pipes(&markers->reader);
	drain->hooks.after_turn(drain->hooks.context, has_markers);
	if (drain->due_count)
		timer_after(&drain->next_turn, drain->loop, 0);
	else
		timer_cancel(&drain->next_turn);
}

static void on_ready(void *context, uint32_t events)
{
	struct drained_pipe *pipe = context;
	struct drain *drain = pipe->owner->drain;

	if (!(events & EPOLLIN)) {
		/* A CPU that has never been online. The timer will notice when it comes. */
		pipe->pipe->is_online = false;
		watch_cancel(&pipe->watch);
		return;
	}
	if (pipe->is_due)
		return;
	uint64_t boot_ns = clock_boot_ns();
	make_due(pipe, boot_ns, setup_now_ns(drain->setup));
	pipe->was_woken = true;
	timer_after(&drain->next_turn, drain->loop, 0);
}

static uint64_t period_ms(const struct drained_buffer *drained)
{
	const struct source_env *env = drained->buffer->env;
	const struct ftrace_plan *plan = drained->buffer->plan;
	const TraceConfig *config = env->trace_config;
	bool is_blind = drained->sink && drained->wakeup != WAKEUP_AT_ONCE &&
			(drained->wakeup == WAKEUP_NEVER || !tracefs_poll_is_reliable());
	uint64_t ms = is_blind					   ? BLIND_PERIOD_MS
		      : env->options->report_inodes && !plan->lazy ? INODE_PERIOD_MS
								   : QUIET_PERIOD_MS;

	if (plan->drain_period_ms)
		ms = drained->sink && ftrace_buffer_is_shared(drained->buffer)
			     ? MIN(ms, plan->drain_period_ms)
			     : plan->drain_period_ms;
	if (plan->watches_durations && drained->sink &&
	    ftrace_buffer_wakes_at_once(drained->buffer))
		ms = MIN(ms, DURATION_PERIOD_MS);
	if (config->write_into_file)
		ms = MIN(ms, MAX(config->file_write_period_ms ?: STREAM_PERIOD_MS,
				 SHORTEST_STREAM_PERIOD_MS));
	return ms;
}

/* Processes older than the recording are looked up when first read, so two reads come early. */
static void schedule_tick(struct drained_buffer *drained)
{
	static const uint64_t early_ms[] = { 100, 300 };
	const struct ftrace_plan *plan = drained->buffer->plan;
	struct loop *loop = drained->drain->loop;
	uint64_t ms = period_ms(drained);

	if (drained->early_ticks < ARRAY_SIZE(early_ms) && early_ms[drained->early_ticks] < ms &&
	    !plan->drain_period_ms && !plan->lazy)
		timer_after(&drained->tick, loop, early_ms[drained->early_ticks++]);
	else
		timer_every(&drained->tick, loop, ms);
}

static void on_tick(void *context)
{
	struct drained_buffer *drained = context;
	struct drain *drain = drained->drain;
	bool is_busy = drained->pages_in_period >= BUSY_PAGES;

	drained->pages_in_period = 0;
	drain->hooks.before_period_read(drain->hooks.context, drained->buffer, is_busy);
	make_all_due(drained, drained->wakeup == WAKEUP_AT_ONCE);
	take_turn(drain);
	/* The shared top level cannot wake us, since its pipes are closed. */
	if (ftrace_buffer_is_shared(drained->buffer) &&
	    (is_busy || drained->pages_in_period >= BUSY_PAGES))
		timer_after(&drained->tick, drain->loop, MIN(REST_MS, period_ms(drained)));
	else if (!timer_is_pending(&drained->tick))
		schedule_tick(drained);
}

static void on_end_of_rest(void *context)
{
	struct drained_buffer *drained = context;

	for (size_t i = 0; i < drained->pipe_count; i++)
		start_watching(&drained->pipes[i]);
}

void drain_flush(struct drain *drain)
{
	for (size_t i = 0; i < drain->setup->buffer_count; i++)
		make_all_due(&drain->buffers[i], false);
	while (drain->due_count)
		take_turn(drain);
}

uint64_t drain_complete_ns(const struct drain *drain, const struct ftrace_buffer *buffer)
{
	const struct drained_buffer *drained = &drain->buffers[buffer - drain->setup->buffers];
	uint64_t complete_ns = UINT64_MAX;

	for (size_t i = 0; i < drained->pipe_count; i++)
		complete_ns = MIN(complete_ns, drained->pipes[i].complete_boot_ns);
	return complete_ns;
}

static enum wakeup wakeup_of(const struct ftrace_buffer *buffer)
{
	if (ftrace_buffer_is_shared(buffer))
		return WAKEUP_NEVER;
	if (ftrace_buffer_wakes_at_once(buffer))
		return tracefs_is(buffer->instance.dir, "buffer_percent", "0") ? WAKEUP_AT_ONCE
									       : WAKEUP_NEVER;
	return tracefs_poll_heeds_percent() ? WAKEUP_WHEN_FILLING : WAKEUP_NEVER;
}

int drain_add(struct drain *drain, struct ftrace_buffer *buffer, struct page_sink *sink,
	      struct error *err)
{
	struct drained_buffer *drained = &drain->buffers[buffer - drain->setup->buffers];
	size_t count = sink ? buffer->reader.pipes.count : 0;

	if (count && (!ARRAY_RESERVE(&drain->pipes, count) ||
		      !(drained->pipes = calloc(count, sizeof(*drained->pipes)))))
		return error_no_memory(err);
	drained->buffer = buffer;
	drained->sink = sink;
	drained->pipe_count = count;
	drained->wakeup = wakeup_of(buffer);
	for (size_t i = 0; i < count; i++) {
		struct drained_pipe *pipe = &drained->pipes[i];

		*pipe = (struct drained_pipe){ drained, &buffer->reader.pipes.items[i],
					       .watch = { .ready = on_ready, .context = pipe } };
		drain->pipes.items[drain->pipes.count++] = pipe;
		start_watching(pipe);
	}
	schedule_tick(drained);
	return 0;
}

struct drain *drain_new(struct setup *setup, const struct drain_hooks *hooks, struct error *err)
{
	struct drain *drain = malloc(sizeof(*drain));

	if (!drain)
		return error_no_memory(err), NULL;
	*drain = (struct drain){
		.setup = setup,
		.loop = setup->env->loop,
		.hooks = *hooks,
		.next_turn = { .fire = take_turn, .context = drain },
	};
	for (size_t i = 0; i < MOST_BUFFERS; i++) {
		struct drained_buffer *drained = &drain->buffers[i];

		drained->drain = drain;
		drained->tick = (struct timer){ .fire = on_tick, .context = drained };
		drained->end_of_rest = (struct timer){ .fire = on_end_of_rest, .context = drained };
	}
	return drain;
}

void drain_free(struct drain *drain)
{
	if (!drain)
		return;
	timer_cancel(&drain->next_turn);
	for (size_t i = 0; i < drain->pipes.count; i++)
		watch_cancel(&drain->pipes.items[i]->watch);
	for (size_t i = 0; i < MOST_BUFFERS; i++) {
		timer_cancel(&drain->buffers[i].tick);
		timer_cancel(&drain->buffers[i].end_of_rest);
		free(drain->buffers[i].pipes);
	}
	free(drain->pipes.items);
	free(drain);
}
