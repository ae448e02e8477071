#include "ftrace/drain.h"

#include <fcntl.h>
#include <sys/uio.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/directory.h"

#define PAGES_PER_READ 16
#define PAGES_PER_VISIT 64   /* then the next CPU has its turn */
#define PAGES_PER_TURN 256   /* then the rest of the program has */
#define QUIET_PERIOD_MS 2500 /* linux.process_stats waits three seconds for a read */
#define INODE_PERIOD_MS 1000 /* files are easiest to name while they are open */
#define BLIND_PERIOD_MS 100  /* where the kernel may fail to wake us */
#define REST_MS 10	     /* of a pipe that woke us for next to nothing */
#define STREAM_PERIOD_MS 5000

/* One CPU's pipe of one lane. */
struct reader {
	struct drain *drain;
	const struct lane *lane;
	struct drain_cpu *cpu;
	struct sequence *sequence;
	int fd;
	struct watch watch;
	bool is_online; /* it has a buffer, which it keeps when it goes offline again */

	/* A read in progress. It ends at an event after `until`, or when the pipe is empty. */
	bool is_due, was_woken;
	uint64_t until_ns, until_boot_ns;
	size_t pages_read;

	uint64_t complete_boot_ns;
	struct ring_stats stats;
};

struct drain {
	struct drain_options options;
	const struct source_env *env;
	ARRAY(struct drain_cpu) cpus;
	ARRAY(struct reader) readers;
	struct sequence sequences[MOST_LANES];
	size_t next_reader, due_count;
	uint8_t *pages;
	struct iovec vectors[PAGES_PER_READ];
	size_t page_size;
	clockid_t clock; /* the trace clock; -1 if only tracefs can read it */
	bool uses_poll, is_stopped;
	struct timer tick, next_turn, end_of_rest;
	size_t early_ticks;
	uint64_t reported_boot_ns;
};

static uint64_t trace_now_ns(const struct drain *drain)
{
	struct ring_stats stats = { .now_ns = UINT64_MAX - NS_PER_US };

	if (drain->clock >= 0)
		return clock_ns(drain->clock);
	ring_stats_read(drain->options.setup->lanes[0].instance.dir, 0, &stats);
	return stats.now_ns + NS_PER_US;
}

static void make_due(struct reader *reader, uint64_t boot_ns, uint64_t trace_ns)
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
	uint64_t trace_ns = trace_now_ns(drain);

	for (size_t i = 0; i < drain->readers.count; i++)
		make_due(&drain->readers.items[i], boot_ns, trace_ns);
}

static void count_losses(struct reader *reader)
{
	uint64_t counted = ring_stats_lost(&reader->stats);

	ring_stats_read(reader->lane->instance.dir, reader->cpu->decoded.cpu, &reader->stats);
	if (ring_stats_lost(&reader->stats) > counted)
		sequence_count_lost(reader->sequence, ring_stats_lost(&reader->stats) - counted);
}

static int open_pipe(struct reader *reader)
{
	struct tracefs_path path =
		tracefs_path("per_cpu/cpu%u/trace_pipe_raw", reader->cpu->decoded.cpu);

	reader->fd =
		openat(reader->lane->instance.dir, path.text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	return reader->fd < 0 ? -errno : 0;
}

static void start_watching(struct reader *reader)
{
	struct drain *drain = reader->drain;
	struct error unused; /* the timer still drains it */

	if (drain->uses_poll && !drain->is_stopped && reader->is_online && !reader->watch.loop)
		watch_start(&reader->watch, drain->env->loop, reader->fd, EPOLLIN, &unused);
}

/* The kernel gives one page for each vector, so a batch saves all system calls but one. */
static size_t read_pages(struct reader *reader)
{
	struct drain *drain = reader->drain;

	if (reader->fd < 0 && open_pipe(reader) < 0)
		return 0;
	ssize_t got = readv(reader->fd, drain->vectors, PAGES_PER_READ);
	if (UNLIKELY(!reader->is_online) && (got >= 0 || errno == EAGAIN)) {
		reader->is_online = true;
		start_watching(reader);
	}
	if (got <= 0)
		return 0;
	size_t count = (got + drain->page_size - 1) / drain->page_size;
	memset(drain->pages + got, 0, count * drain->page_size - got);
	return count;
}

static void finish_read(struct reader *reader)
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
static size_t visit(struct reader *reader)
{
	struct drain *drain = reader->drain;
	struct decoder *decoder = drain->options.decoder;
	struct decoder_cpu *cpu = &reader->cpu->decoded;
	const struct decoder_cpu before = *cpu;
	/* Even if the clock misleads, a whole buffer later nothing older can be left. */
	size_t most_pages = reader->lane->size_kb * KIB / drain->page_size * 2 + 8;
	bool is_done = false;
	size_t pages = 0;

	*drain->options.sequence = *reader->sequence;
	decoder_begin(decoder, cpu);
	while (!is_done && pages < PAGES_PER_VISIT) {
		size_t count = read_pages(reader);

		pages += count;
		reader->pages_read += count;
		is_done = !count || reader->pages_read >= most_pages;
		for (size_t i = 0; i < count; i++)
			is_done |= decoder_page(decoder, drain->vectors[i].iov_base).last_event_ns >
				   reader->until_ns;
	}
	decoder_end(decoder);
	*reader->sequence = *drain->options.sequence;

	/* Another lane may be ahead on this CPU. */
	cpu->last_event_ns = MAX(cpu->last_event_ns, before.last_event_ns);
	if (cpu->pages_after_loss != before.pages_after_loss)
		count_losses(reader);
	if (is_done)
		finish_read(reader);
	return pages;
}

static void report_seen(struct drain *drain)
{
	struct seen seen = decoder_seen(drain->options.decoder);
	uint64_t complete_ns = UINT64_MAX;

	for (size_t i = 0; i < drain->readers.count && complete_ns > drain->reported_boot_ns; i++)
		complete_ns = MIN(complete_ns, drain->readers.items[i].complete_boot_ns);
	seen.complete_until_ns = 0;
	if (complete_ns > drain->reported_boot_ns)
		seen.complete_until_ns = drain->reported_boot_ns = complete_ns;
	if (seen.change_count || seen.tid_count || seen.inode_count || seen.complete_until_ns)
		drain->env->host->seen(drain->env->host, &seen);
	decoder_forget_seen(drain->options.decoder);
}

static void take_turn(void *context)
{
	struct drain *drain = context;
	bool has_markers = false;

	for (size_t pages = 0; drain->due_count && pages < PAGES_PER_TURN;) {
		struct reader *reader = &drain->readers.items[drain->next_reader];
		size_t read = reader->is_due ? visit(reader) : 0;

		drain->next_reader = (drain->next_reader + 1) % drain->readers.count;
		has_markers |= read && reader->lane->has_markers;
		pages += read;
	}
	report_seen(drain);
	if (has_markers)
		drain->options.markers_read(drain->options.context);
	if (drain->due_count)
		timer_after(&drain->next_turn, drain->env->loop, 0);
	else
		timer_cancel(&drain->next_turn);
}

static void on_ready(void *context, uint32_t events)
{
	struct reader *reader = context;
	struct drain *drain = reader->drain;

	if (!(events & EPOLLIN)) {
		/* A CPU that has never been online. The timer will notice when it comes. */
		reader->is_online = false;
		watch_cancel(&reader->watch);
		return;
	}
	if (reader->is_due)
		return;
	uint64_t boot_ns = clock_boot_ns();
	make_due(reader, boot_ns, trace_now_ns(drain));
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
	if (drain->is_stopped)
		return;
	make_all_due(drain);
	while (drain->due_count)
		take_turn(drain);
}

void drain_read_stats(struct drain *drain)
{
	if (drain->is_stopped)
		return;
	for (size_t i = 0; i < drain->cpus.count; i++)
		drain->cpus.items[i].at_flush = (struct ring_stats){ 0 };
	for (size_t i = 0; i < drain->readers.count; i++) {
		struct reader *reader = &drain->readers.items[i];

		count_losses(reader);
		ring_stats_add(&reader->cpu->at_flush, &reader->stats);
	}
}

void drain_stop(struct drain *drain)
{
	drain->is_stopped = true;
	timer_cancel(&drain->tick);
	timer_cancel(&drain->next_turn);
	timer_cancel(&drain->end_of_rest);
	for (size_t i = 0; i < drain->readers.count; i++)
		watch_cancel(&drain->readers.items[i].watch);
}

static int compare_cpus(const void *a, const void *b)
{
	return (int)((const struct drain_cpu *)a)->decoded.cpu -
	       (int)((const struct drain_cpu *)b)->decoded.cpu;
}

/* The directory has every CPU that could ever come online. */
static int list_cpus(struct drain *drain, struct error *err)
{
	const struct setup *setup = drain->options.setup;
	AUTO_DIR DIR *listing = directory_open(setup->top, "per_cpu");
	unsigned cpu;

	if (!listing)
		return error_set(err, errno, "list per_cpu in tracefs");
	for (const struct dirent *entry; (entry = directory_next(listing, "cpu*"));)
		if (sscanf(entry->d_name, "cpu%u", &cpu) == 1 && plan_has_cpu(setup->plan, cpu) &&
		    !ARRAY_PUSH(&drain->cpus, (struct drain_cpu){ .decoded.cpu = cpu }))
			return error_no_memory(err);
	if (!drain->cpus.count)
		return error_say(err, EINVAL, "tracing_cpumask has none of this machine's CPUs");
	qsort(drain->cpus.items, drain->cpus.count, sizeof(struct drain_cpu), compare_cpus);
	return 0;
}

/*
 * Each lane has its own, so that time never goes back for one CPU of a sequence. Perfetto relates
 * a clock such as `local` for only one sequence, though, so then they share it.
 */
static struct sequence *sequence_of(struct drain *drain, const struct lane *lane)
{
	struct sequence *sequence =
		&drain->sequences[drain->clock < 0 ? 0 : lane - drain->options.setup->lanes];

	if (!sequence->writer)
		sequence_init(sequence, drain->env->writer, drain->env->entries[0].buffer);
	return sequence;
}

static int add_reader(struct drain *drain, const struct lane *lane, struct drain_cpu *cpu,
		      struct error *err)
{
	struct reader *reader = &drain->readers.items[drain->readers.count++];

	*reader = (struct reader){
		.drain = drain,
		.lane = lane,
		.cpu = cpu,
		.sequence = sequence_of(drain, lane),
		.watch = { .ready = on_ready, .context = reader },
	};
	int result = open_pipe(reader);
	if (result < 0 && result != -ENODEV)
		return error_set(err, -result, "open the trace pipe of CPU %u", cpu->decoded.cpu);
	reader->is_online = result == 0;
	start_watching(reader);

	/* A borrowed buffer may have lost events before our time. */
	ring_stats_read(lane->instance.dir, cpu->decoded.cpu, &reader->stats);
	ring_stats_add(&cpu->at_start, &reader->stats);
	cpu->at_flush = cpu->at_start;
	return 0;
}

static int add_readers(struct drain *drain, struct error *err)
{
	const struct setup *setup = drain->options.setup;
	size_t count = setup->lane_count * drain->cpus.count;

	if (!ARRAY_RESERVE(&drain->readers, count))
		return error_no_memory(err);
	for (size_t i = 0; i < count; i++)
		if (add_reader(drain, &setup->lanes[i % setup->lane_count],
			       &drain->cpus.items[i / setup->lane_count], err) < 0)
			return -err->code;
	return 0;
}

static clockid_t clock_of(const char *name)
{
	if (strcmp(name, "boot") == 0)
		return CLOCK_BOOTTIME;
	return strcmp(name, "mono_raw") == 0 ? CLOCK_MONOTONIC_RAW : -1;
}

static void relate_clocks(struct drain *drain)
{
	const char *name = drain->options.setup->clock;
	FtraceClock clock = drain->clock == CLOCK_MONOTONIC_RAW
				    ? FTRACE_CLOCK__FTRACE_CLOCK_MONO_RAW
			    : strcmp(name, "global") == 0 ? FTRACE_CLOCK__FTRACE_CLOCK_GLOBAL
							  : FTRACE_CLOCK__FTRACE_CLOCK_LOCAL;

	if (drain->clock == CLOCK_BOOTTIME)
		return;
	uint64_t before_ns = clock_boot_ns();
	uint64_t trace_ns = trace_now_ns(drain);
	decoder_set_clock(drain->options.decoder, clock, (int64_t)trace_ns,
			  (int64_t)(before_ns + (clock_boot_ns() - before_ns) / 2));
}

/* Aligned as the kernel's are: on some CPUs its copy is several times slower if they are not. */
static uint8_t *allocate_pages(size_t page_size)
{
	size_t size = PAGES_PER_READ * page_size;
	void *pages;

	if (posix_memalign(&pages, 4 * KIB, size + DECODER_PAGE_SLACK) != 0)
		return NULL;
	memset((uint8_t *)pages + size, 0, DECODER_PAGE_SLACK);
	return pages;
}

struct drain *drain_new(const struct drain_options *options, struct error *err)
{
	struct drain *drain = malloc(sizeof(*drain));
	size_t page_size = decoder_page_size(options->decoder);

	if (!drain)
		return error_no_memory(err), NULL;
	*drain = (struct drain){
		.options = *options,
		.env = options->setup->env,
		.pages = allocate_pages(page_size),
		.page_size = page_size,
		.clock = clock_of(options->setup->clock),
		.uses_poll = tracefs_poll_heeds_percent(),
		.tick = { .fire = on_tick, .context = drain },
		.next_turn = { .fire = take_turn, .context = drain },
		.end_of_rest = { .fire = on_end_of_rest, .context = drain },
	};
	if ((!drain->pages && error_no_memory(err)) || list_cpus(drain, err) < 0 ||
	    add_readers(drain, err) < 0) {
		drain_free(drain);
		return NULL;
	}
	for (size_t i = 0; i < PAGES_PER_READ; i++)
		drain->vectors[i] = (struct iovec){ drain->pages + i * page_size, page_size };
	relate_clocks(drain);
	schedule_tick(drain);
	return drain;
}

void drain_free(struct drain *drain)
{
	if (!drain)
		return;
	drain_stop(drain);
	for (size_t i = 0; i < drain->readers.count; i++)
		fd_cleanup(&drain->readers.items[i].fd);
	free(drain->readers.items);
	free(drain->cpus.items);
	free(drain->pages);
	free(drain);
}

const struct drain_cpu *drain_cpus(const struct drain *drain, size_t *count)
{
	*count = drain->cpus.count;
	return drain->cpus.items;
}
