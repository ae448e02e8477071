#include "ftrace/drain.h"

#include <stdlib.h>

#include "base/clock.h"

#define PAGES_PER_VISIT 64   /* then the next CPU has its turn */
#define PAGES_PER_TURN 256   /* then the rest of the program has */
#define QUIET_PERIOD_MS 2500 /* linux.process_stats waits three seconds for a read */
#define INODE_PERIOD_MS 1000 /* files are easiest to name while they are open */
#define BLIND_PERIOD_MS 100  /* where the kernel may fail to wake us */
#define REST_MS 10	     /* of a pipe that woke us for next to nothing */
#define STREAM_PERIOD_MS 5000

/* One CPU's pipe of one buffer. */
struct drained_pipe {
	struct drain *drain;
	struct ftrace_buffer *buffer;
	struct cpu_pipe *pipe;
	struct page_sink *sink;
	struct watch watch;

	/* A read in progress. It ends at an event after `until`, or when the pipe is empty. */
	bool is_due, was_woken;
	uint64_t until_ns, until_boot_ns;
	size_t pages_read;

	uint64_t complete_boot_ns;
};

struct drain {
	struct drain_options options;
	const struct source_env *env;
	ARRAY(struct drained_pipe) readers;
	size_t next_reader, due_count;
	bool uses_poll;
	struct timer tick, next_turn, end_of_rest;
	size_t early_ticks;
	uint64_t reported_boot_ns;
};

static void make_due(struct drained_pipe *reader, uint64_t boot_ns, uint64_t trace_ns)
{
	reader->drain->due_count += !reader->is_due;
	reader->is_due = true;
	reader->until_boot_ns = boot_ns;
	reader->until_ns = trace_ns;
	reader->pages_read = 0;
}

static void make_all_due(struct drain *drain)
{
	uint64_t boot_ns = clock_boot_ns();
	uint64_t trace_ns = setup_now_ns(drain->options.setup);

	for (size_t i = 0; i < drain->readers.count; i++)
		make_due(&drain->readers.items[i], boot_ns, trace_ns);
}

static void start_watching(struct drained_pipe *reader)
{
	struct drain *drain = reader->drain;
	struct error unused; /* the timer still drains it */

	if (drain->uses_poll && reader->pipe->is_online && !reader->watch.loop)
		watch_start(&reader->watch, drain->env->loop, reader->pipe->fd, EPOLLIN, &unused);
}

static void finish_read(struct drained_pipe *reader)
{
	struct drain *drain = reader->drain;

	reader->is_due = false;
	reader->complete_boot_ns = reader->until_boot_ns;
	drain->due_count--;
	/* Some kernels call a pipe ready too soon, and a marker trigger has them do so. */
	if (reader->was_woken && reader->pages_read < 2) {
		watch_cancel(&reader->watch);
		if (!timer_is_pending(&drain->end_of_rest))
			timer_after(&drain->end_of_rest, drain->env->loop, REST_MS);
	}
	reader->was_woken = false;
}

/* Returns the number of pages. */
static size_t visit(struct drained_pipe *reader)
{
	struct ftrace_buffer *buffer = reader->buffer;
	bool was_online = reader->pipe->is_online;
	struct pages_read read = page_reader_read(&buffer->reader, reader->pipe, reader->sink,
						  reader->until_ns, PAGES_PER_VISIT);

	if (!was_online)
		start_watching(reader);
	reader->pages_read += read.count;
	/* Even if the clock misleads, a whole buffer later nothing older can be left. */
	if (read.is_done ||
	    reader->pages_read >= buffer->size_kb * KIB / buffer->reader.page_size * 2 + 8)
		finish_read(reader);
	return read.count;
}

static uint64_t newly_complete_ns(struct drain *drain)
{
	uint64_t complete_ns = UINT64_MAX;

	for (size_t i = 0; i < drain->readers.count && complete_ns > drain->reported_boot_ns; i++)
		complete_ns = MIN(complete_ns, drain->readers.items[i].complete_boot_ns);
	if (complete_ns <= drain->reported_boot_ns)
		return 0;
	return drain->reported_boot_ns = complete_ns;
}

static void take_turn(void *context)
{
	struct drain *drain = context;
	bool has_markers = false;

	for (size_t pages = 0; drain->due_count && pages < PAGES_PER_TURN;) {
		struct drained_pipe *reader = &drain->readers.items[drain->next_reader];
		size_t read = reader->is_due ? visit(reader) : 0;

		drain->next_reader = (drain->next_reader + 1) % drain->readers.count;
		has_markers |= read && reader->buffer->has_markers;
		pages += read;
	}
	drain->options.after_turn(drain->options.context,
				  (struct drain_turn){ newly_complete_ns(drain), has_markers });
	if (drain->due_count)
		timer_after(&drain->next_turn, drain->env->loop, 0);
	else
		timer_cancel(&drain->next_turn);
}

static void on_ready(void *context, uint32_t events)
{
	struct drained_pipe *reader = context;
	struct drain *drain = reader->drain;

	if (!(events & EPOLLIN)) {
		/* A CPU that has never been online. The timer will notice when it comes. */
		reader->pipe->is_online = false;
		watch_cancel(&reader->watch);
		return;
	}
	if (reader->is_due)
		return;
	uint64_t boot_ns = clock_boot_ns();
	make_due(reader, boot_ns, setup_now_ns(drain->options.setup));
	reader->was_woken = true;
	timer_after(&drain->next_turn, drain->env->loop, 0);
}

static uint64_t period_ms(const struct drain *drain)
{
	const TraceConfig *config = drain->env->trace_config;
	uint64_t quiet_ms = drain->env->options->report_inodes ? INODE_PERIOD_MS : QUIET_PERIOD_MS;
	uint64_t usual_ms = tracefs_poll_is_reliable() ? quiet_ms : BLIND_PERIOD_MS;
	uint64_t ms = drain->options.setup->plan->drain_period_ms ?: usual_ms;

	return config->write_into_file ? MIN(ms, config->file_write_period_ms ?: STREAM_PERIOD_MS)
				       : ms;
}

/* Processes older than the recording are looked up when first read, so two reads come early. */
static void schedule_tick(struct drain *drain)
{
	static const uint64_t early_ms[] = { 100, 300 };
	uint64_t ms = period_ms(drain);

	if (drain->early_ticks < ARRAY_SIZE(early_ms) && early_ms[drain->early_ticks] < ms &&
	    !drain->options.setup->plan->drain_period_ms)
		timer_after(&drain->tick, drain->env->loop, early_ms[drain->early_ticks++]);
	else
		timer_every(&drain->tick, drain->env->loop, ms);
}

static void on_tick(void *context)
{
	struct drain *drain = context;

	if (!timer_is_pending(&drain->tick))
		schedule_tick(drain);
	make_all_due(drain);
	take_turn(drain);
}

static void on_end_of_rest(void *context)
{
	struct drain *drain = context;

	for (size_t i = 0; i < drain->readers.count; i++)
		start_watching(&drain->readers.items[i]);
}

void drain_flush(struct drain *drain)
{

	make_all_due(drain);
	while (drain->due_count)
		take_turn(drain);
}

static bool add_readers(struct drain *drain)
{
	struct setup *setup = drain->options.setup;
	size_t count = setup->buffer_count * setup->buffers[0].reader.pipes.count;

	if (!ARRAY_RESERVE(&drain->readers, count))
		return false;
	for (size_t i = 0; i < count; i++) {
		struct ftrace_buffer *buffer = &setup->buffers[i % setup->buffer_count];
		struct drained_pipe *reader = &drain->readers.items[drain->readers.count++];

		*reader = (struct drained_pipe){
			.drain = drain,
			.buffer = buffer,
			.pipe = &buffer->reader.pipes.items[i / setup->buffer_count],
			.sink = drain->options.sinks[i % setup->buffer_count],
			.watch = { .ready = on_ready, .context = reader },
		};
		start_watching(reader);
	}
	return true;
}

struct drain *drain_new(const struct drain_options *options, struct error *err)
{
	struct drain *drain = malloc(sizeof(*drain));

	if (!drain)
		return error_no_memory(err), NULL;
	*drain = (struct drain){
		.options = *options,
		.env = options->setup->env,

		.uses_poll = tracefs_poll_heeds_percent(),
		.tick = { .fire = on_tick, .context = drain },
		.next_turn = { .fire = take_turn, .context = drain },
		.end_of_rest = { .fire = on_end_of_rest, .context = drain },
	};
	if (!add_readers(drain)) {
		drain_free(drain);
		return error_no_memory(err), NULL;
	}
	schedule_tick(drain);
	return drain;
}

void drain_free(struct drain *drain)
{
	if (!drain)
		return;
	timer_cancel(&drain->tick);
	timer_cancel(&drain->next_turn);
	timer_cancel(&drain->end_of_rest);
	for (size_t i = 0; i < drain->readers.count; i++)
		watch_cancel(&drain->readers.items[i].watch);
	free(drain->readers.items);
	free(drain);
}
