#include "ftrace/lazy.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/libc.h"

#define PAGES_PER_VISIT 256
/* The recording's ring gives way oldest first, so all CPUs advance together in this many steps. */
#define DECODING_STEPS 64

/* The used part of a page that has left the kernel. */
struct kept_page {
	struct kept_page *next;
	size_t size;
	uint8_t bytes[];
};

/* One CPU's ring of one buffer. */
struct kernel_ring {
	struct lazy_buffer *owner;
	struct cpu_pipe *pipe;
	uint64_t overrun; /* as of the last read */
	uint64_t last_ns; /* of the last event that was decoded */
	struct kept_page *oldest, *newest;
	size_t kept_size;
	size_t pages_left; /* to be copied in this read, at most */
};

struct lazy_buffer {
	struct page_sink copier;
	struct lazy_rings *rings;
	struct ftrace_buffer *buffer;
	struct kernel_ring *first, *being_copied;
	size_t next_surveyed;
};

struct lazy_rings {
	struct setup *setup;
	struct decoder_sink *sink;
	struct lazy_buffer buffers[MOST_BUFFERS];
	ARRAY(struct kernel_ring) list;
	uint64_t whole_from_ns, read_until_ns; /* in the trace clock */
	uint64_t unread_from_boot_ns;
	bool is_reading;
};

static uint64_t boot_ns_of(const struct lazy_rings *rings, uint64_t trace_ns)
{
	if (setup_clock_id(rings->setup) == CLOCK_BOOTTIME)
		return trace_ns;
	uint64_t now_ns = setup_now_ns(rings->setup);
	uint64_t boot_ns = clock_boot_ns();
	return boot_ns - MIN(boot_ns, now_ns - MIN(now_ns, trace_ns));
}

static void overwrite_until(struct lazy_rings *rings, uint64_t trace_ns, uint64_t events)
{
	const struct source_env *env = rings->setup->env;

	rings->whole_from_ns = MAX(rings->whole_from_ns, trace_ns);
	uint64_t boot_ns = rings->whole_from_ns ? boot_ns_of(rings, rings->whole_from_ns) : 0;
	rings->unread_from_boot_ns = MAX(rings->unread_from_boot_ns, boot_ns);
	writer_overwrite_until(env->writer, env->entries[0].buffer, boot_ns, events);
}

static struct ring_stats stats_of(const struct kernel_ring *ring)
{
	const struct held_instance *instance = &ring->owner->buffer->instance;
	struct ring_stats stats = { .overrun = ring->overrun };

	if (!instance->is_yielded)
		ring_stats_read(instance->dir, ring->pipe->cpu, &stats);
	return stats;
}

static void survey(const struct kernel_ring *ring)
{
	struct ring_stats stats = stats_of(ring);

	if (stats.overrun > ring->overrun && stats.oldest_event_ns <= stats.now_ns)
		overwrite_until(ring->owner->rings, stats.oldest_event_ns, 0);
}

static struct lazy_buffer *find_buffer(struct lazy_rings *rings, const struct ftrace_buffer *buffer)
{
	return &rings->buffers[buffer - rings->setup->buffers];
}

void lazy_rings_survey_next(struct lazy_rings *rings, const struct ftrace_buffer *buffer)
{
	struct lazy_buffer *lazy = find_buffer(rings, buffer);

	survey(&lazy->first[lazy->next_surveyed++ % buffer->reader.pipes.count]);
}

void lazy_rings_survey_all(struct lazy_rings *rings)
{
	for (size_t i = 0; i < rings->list.count; i++)
		survey(&rings->list.items[i]);
}

static uint64_t time_of(const struct kernel_ring *ring, const struct kept_page *page)
{
	return raw_page_time(&ring->owner->rings->setup->walker, page->bytes);
}

static void drop_oldest(struct kernel_ring *ring)
{
	struct kept_page *page = ring->oldest;

	ring->oldest = page->next;
	ring->kept_size -= page->size;
	free(page);
}

/* Pages that a trigger has seen take no more room here than they had in the kernel. */
static void make_room(struct kernel_ring *ring)
{
	struct lazy_rings *rings = ring->owner->rings;

	while (ring->oldest->next && ring->kept_size > ring->owner->buffer->size_kb * KIB) {
		size_t events =
			raw_page_trim(&rings->setup->walker, ring->oldest->bytes, UINT64_MAX);

		drop_oldest(ring);
		if (rings->setup->plan->keeps_oldest)
			writer_count_lost(rings->setup->env->writer, events, COUNT_EXACT,
					  "the markers did not fit the buffer; raise its size_kb");
		else
			overwrite_until(rings, time_of(ring, ring->oldest), events);
	}
}

static void begin_copying(struct page_sink *copier, const struct cpu_pipe *pipe)
{
	struct lazy_buffer *lazy = CONTAINER_OF(copier, struct lazy_buffer, copier);

	lazy->being_copied = &lazy->first[pipe->index];
}

static uint64_t copy_page(struct page_sink *copier, uint8_t *page)
{
	struct kernel_ring *ring = CONTAINER_OF(copier, struct lazy_buffer, copier)->being_copied;
	struct lazy_rings *rings = ring->owner->rings;
	struct page_walker *walker = &rings->setup->walker;
	uint64_t time_ns = raw_page_time(walker, page);
	size_t size = raw_page_size(walker, page) + PAGE_SLACK;
	struct kept_page *kept = malloc(sizeof(*kept) + size);

	decoder_sink_count_read(rings->sink, ring->owner->buffer, ring->pipe,
				raw_page_count(walker, page));
	if (raw_page_take_loss(walker, page))
		rings->whole_from_ns = MAX(rings->whole_from_ns, time_ns);
	if (!kept) {
		writer_count_lost(rings->setup->env->writer,
				  raw_page_trim(walker, page, UINT64_MAX), COUNT_EXACT,
				  "there was no memory to read the kernel's ring into");
		return time_ns;
	}
	*kept = (struct kept_page){ .size = size };
	memcpy(kept->bytes, page, size);
	*(ring->oldest ? &ring->newest->next : &ring->oldest) = kept;
	ring->newest = kept;
	ring->kept_size += size;
	if (!rings->is_reading)
		make_room(ring);
	return time_ns;
}

struct page_sink *lazy_rings_sink_for(struct lazy_rings *rings, const struct ftrace_buffer *buffer)
{
	return &find_buffer(rings, buffer)->copier;
}

/* Decoding is slower than a busy kernel overwrites a full ring, so the pages are copied first. */
static void copy_all(struct lazy_rings *rings, uint64_t until_ns)
{
	for (size_t i = 0; i < rings->list.count; i++) {
		const struct ftrace_buffer *buffer = rings->list.items[i].owner->buffer;
		bool is_left = !buffer->instance.is_yielded && !ftrace_buffer_wakes_at_once(buffer);

		rings->list.items[i].pages_left = is_left ? ftrace_buffer_most_pages(buffer) : 0;
	}
	for (bool has_more = true; has_more;) {
		has_more = false;
		for (size_t i = 0; i < rings->list.count; i++) {
			struct kernel_ring *ring = &rings->list.items[i];

			if (!ring->pages_left)
				continue;
			struct pages_read read =
				page_reader_read(&ring->owner->buffer->reader, ring->pipe,
						 &ring->owner->copier, until_ns, PAGES_PER_VISIT);

			ring->pages_left -=
				read.is_done ? ring->pages_left : MIN(read.count, ring->pages_left);
			has_more |= ring->pages_left > 0;
		}
	}
}

/* Returns how many events the ring has lost to overwriting, here or in the kernel. */
static uint64_t drop_overwritten(struct kernel_ring *ring)
{
	struct lazy_rings *rings = ring->owner->rings;
	uint64_t from_ns = rings->whole_from_ns;
	uint64_t overrun = stats_of(ring).overrun;
	/* The counter starts again if another program empties the buffer. */
	uint64_t count = overrun - (overrun >= ring->overrun ? ring->overrun : 0);

	ring->overrun = overrun;
	ring->last_ns = MAX(ring->last_ns, from_ns);
	while (ring->oldest && time_of(ring, ring->oldest) < from_ns) {
		count += raw_page_trim(&rings->setup->walker, ring->oldest->bytes, from_ns);
		if (!ring->oldest->next || time_of(ring, ring->oldest->next) >= from_ns)
			break;
		drop_oldest(ring);
	}
	return count;
}

static bool has_page_ending_by(const struct kernel_ring *ring, uint64_t until_ns)
{
	const struct kept_page *page = ring->oldest;

	return page && (page->next ? time_of(ring, page->next) : UINT64_MAX) <= until_ns;
}

static void decode_until(struct kernel_ring *ring, uint64_t until_ns)
{
	struct lazy_rings *rings = ring->owner->rings;
	struct page_sink *sink = decoder_sink_for(rings->sink, ring->owner->buffer);

	while (has_page_ending_by(ring, until_ns)) {
		decoder_sink_continue_from(rings->sink, ring->pipe, ring->last_ns);
		sink->begin(sink, ring->pipe);
		for (size_t i = 0; i < PAGES_PER_VISIT && has_page_ending_by(ring, until_ns); i++) {
			uint64_t last_ns = sink->page(sink, ring->oldest->bytes);

			ring->last_ns = MAX(ring->last_ns, last_ns);
			drop_oldest(ring);
		}
		sink->end(sink, ring->pipe);
		decoder_sink_report_seen(rings->sink, 0, rings->unread_from_boot_ns);
	}
}

static void decode_all(struct lazy_rings *rings, uint64_t until_ns)
{
	const struct source_env *env = rings->setup->env;
	uint64_t from_ns = until_ns;

	for (size_t i = 0; i < rings->list.count; i++) {
		const struct kernel_ring *ring = &rings->list.items[i];

		if (ring->oldest)
			from_ns = MIN(from_ns, time_of(ring, ring->oldest));
	}
	from_ns = MIN(MAX(from_ns, rings->whole_from_ns), until_ns);
	for (uint64_t left = DECODING_STEPS; left-- > 0;) {
		uint64_t step_ns = until_ns - (until_ns - from_ns) / DECODING_STEPS * left;

		writer_backdate(env->writer, env->entries[0].buffer, boot_ns_of(rings, step_ns));
		for (size_t i = 0; i < rings->list.count; i++)
			decode_until(&rings->list.items[i], left ? step_ns : UINT64_MAX);
	}
	writer_backdate(env->writer, env->entries[0].buffer, 0);
}

void lazy_rings_read(struct lazy_rings *rings)
{
	const struct source_env *env = rings->setup->env;
	struct ftrace_buffer *markers = rings->setup->marker_buffer;
	uint64_t boot_ns = clock_boot_ns();
	uint64_t until_ns = setup_now_ns(rings->setup);
	uint64_t overwritten = 0;

	rings->is_reading = true;
	copy_all(rings, until_ns);
	rings->is_reading = false;
	if (markers && ftrace_buffer_is_shared(markers))
		page_reader_close_pipes(&markers->reader);

	/* Other sources may have pushed the ring on, and the names with it. */
	uint64_t pushed_ns = writer_buffer(env->writer, env->entries[0].buffer)->complete_from_ns;
	if (pushed_ns > rings->unread_from_boot_ns)
		rings->whole_from_ns =
			MAX(rings->whole_from_ns, until_ns - MIN(boot_ns - pushed_ns, until_ns));
	for (size_t i = 0; i < rings->list.count; i++)
		overwritten += drop_overwritten(&rings->list.items[i]);
	overwrite_until(rings, 0, overwritten);
	if (rings->whole_from_ns > rings->read_until_ns)
		decoder_sink_start_anew(rings->sink);
	rings->read_until_ns = until_ns;
	decode_all(rings, until_ns);
	rings->unread_from_boot_ns = MAX(rings->unread_from_boot_ns, boot_ns);
#ifdef __GLIBC__
	memory_give_back(); /* or the room of the pages would stay ours for good */
#endif
}

uint64_t lazy_rings_unread_from_ns(const struct lazy_rings *rings)
{
	return rings ? rings->unread_from_boot_ns : 0;
}

static void add_rings(struct lazy_rings *rings, struct ftrace_buffer *buffer)
{
	struct lazy_buffer *lazy = find_buffer(rings, buffer);

	*lazy = (struct lazy_buffer){
		{ begin_copying, copy_page }, rings, buffer, rings->list.items + rings->list.count
	};
	for (size_t i = 0; i < buffer->reader.pipes.count; i++) {
		struct kernel_ring *ring = &rings->list.items[rings->list.count++];

		*ring = (struct kernel_ring){ lazy, &buffer->reader.pipes.items[i] };
		/* A preserved buffer may have wrapped before our time. */
		ring->overrun = stats_of(ring).overrun;
	}
}

struct lazy_rings *lazy_rings_new(struct setup *setup, struct decoder_sink *sink, struct error *err)
{
	struct lazy_rings *rings = malloc(sizeof(*rings));
	size_t pipe_count = 0;

	if (!rings)
		return error_no_memory(err), NULL;
	for (size_t i = 0; i < setup->buffer_count; i++)
		pipe_count += setup->buffers[i].reader.pipes.count;
	*rings = (struct lazy_rings){ setup, sink, .unread_from_boot_ns = 1 };
	rings->list.items = calloc(pipe_count + 1, sizeof(*rings->list.items));
	if (!rings->list.items) {
		free(rings);
		return error_no_memory(err), NULL;
	}
	for (size_t i = 0; i < setup->buffer_count; i++)
		if (ftrace_buffer_is_lazy(&setup->buffers[i]))
			add_rings(rings, &setup->buffers[i]);
	overwrite_until(rings, 0, 0);
	return rings;
}

void lazy_rings_free(struct lazy_rings *rings)
{
	if (!rings)
		return;
	for (size_t i = 0; i < rings->list.count; i++)
		while (rings->list.items[i].oldest)
			drop_oldest(&rings->list.items[i]);
	free(rings->list.items);
	free(rings);
}
