#include "ftrace/decoder_sink.h"

#include <stdlib.h>

#include "base/clock.h"

#define RELATION_PERIOD_NS (100 * NS_PER_MS)

_Static_assert(PAGE_SLACK >= DECODER_PAGE_SLACK, "the decoder reads past a page");

/* One CPU of one buffer. */
struct ring_account {
	struct ring_stats stats; /* when its losses were last counted */
	uint64_t records_read;	 /* since then */
	bool follows_gap;	 /* so the kernel's counters may hold another program's doings */
};

/* The way in for one buffer's pages. */
struct buffer_inlet {
	struct page_sink pages;
	struct decoder_sink *sink;
	const struct ftrace_buffer *buffer;
	struct sequence *sequence;
	struct ring_account *accounts; /* for each CPU */
};

struct decoder_sink {
	struct setup *setup;
	struct decoder *decoder;
	struct sequence *sequence;
	struct cpu_totals *cpus;
	size_t cpu_count;
	struct buffer_inlet inlets[MOST_BUFFERS];
	size_t inlet_count;
	struct sequence sequences[MOST_BUFFERS];
	struct decoder_cpu at_begin;
	bool has_other_clock;
	struct clock_relation relation;
	uint64_t related_boot_ns;
	uint64_t unknown_counted;
};

static struct buffer_inlet *inlet_of(struct page_sink *pages)
{
	return CONTAINER_OF(pages, struct buffer_inlet, pages);
}

static void read_stats(const struct ftrace_buffer *buffer, unsigned cpu, struct ring_stats *stats)
{
	if (!buffer->instance.is_yielded)
		ring_stats_read(buffer->instance.dir, cpu, stats);
	/* Readers would take for a loss what this ring was asked to overwrite. */
	if (ftrace_buffer_is_lazy(buffer))
		stats->overrun = 0;
}

static void count_losses(struct buffer_inlet *inlet, size_t index)
{
	struct cpu_totals *cpu = &inlet->sink->cpus[index];
	struct ring_account *account = &inlet->accounts[index];
	const struct ring_stats *stats = &account->stats;
	uint64_t counted = ring_stats_lost(stats);
	uint64_t own_reads = stats->read_events + account->records_read;

	read_stats(inlet->buffer, cpu->decoded.cpu, &account->stats);
	/* The counters start again if another program empties the buffer. */
	uint64_t lost = ring_stats_lost(stats) - (ring_stats_lost(stats) >= counted ? counted : 0);
	/* The rest of a damaged page is read and not counted. */
	uint64_t taken = account->follows_gap || cpu->decoded.pages_damaged
				 ? 0
				 : stats->read_events - MIN(stats->read_events, own_reads);

	account->records_read = 0;
	account->follows_gap = false;
	cpu->lost_in_kernel += lost;
	cpu->read_by_others += taken;
	sequence_count_lost(inlet->sequence, lost + taken);
}

/*
 * If a reader that has caught up is held up within rb_get_reader_page, as by a hypervisor, the
 * kernel drops what is written to its page meanwhile. Only `entries` tells, by never reaching 0.
 */
static void count_undelivered(struct buffer_inlet *inlet, size_t index)
{
	uint64_t entries = inlet->accounts[index].stats.entries;

	/* A marker may still be on its way, and a borrowed buffer has other writers. */
	if (inlet->buffer->has_markers || inlet->buffer->instance.is_borrowed)
		return;
	inlet->sink->cpus[index].never_delivered += entries;
	sequence_count_lost(inlet->sequence, entries);
}

/* Other clocks drift against boot time, and stand still in a suspend. */
static void relate_clocks(struct decoder_sink *sink)
{
	const struct setup *setup = sink->setup;
	FtraceClock clock =
		setup_clock_id(setup) == CLOCK_MONOTONIC_RAW ? FTRACE_CLOCK__FTRACE_CLOCK_MONO_RAW
		: strcmp(setup->clock, "global") == 0	     ? FTRACE_CLOCK__FTRACE_CLOCK_GLOBAL
							     : FTRACE_CLOCK__FTRACE_CLOCK_LOCAL;
	struct clock_relation now = setup_relate_clock(setup);
	uint64_t change_ns = (uint64_t)llabs((int64_t)(now.to_boot_ns - sink->relation.to_boot_ns));

	sink->related_boot_ns = clock_boot_ns();
	/* Each new pair moves events against each other, so not for a change that may be noise. */
	if (sink->relation.trace_ns &&
	    change_ns <= now.error_ns + sink->relation.error_ns + NS_PER_US)
		return;
	sink->relation = now;
	decoder_set_clock(sink->decoder, clock, (int64_t)now.trace_ns,
			  (int64_t)(now.trace_ns + now.to_boot_ns));
}

static void begin_pages(struct page_sink *pages, const struct cpu_pipe *pipe)
{
	struct decoder_sink *sink = inlet_of(pages)->sink;
	struct decoder_cpu *cpu = &sink->cpus[pipe->index].decoded;

	if (sink->has_other_clock && clock_boot_ns() > sink->related_boot_ns + RELATION_PERIOD_NS)
		relate_clocks(sink);
	sink->at_begin = *cpu;
	*sink->sequence = *inlet_of(pages)->sequence;
	decoder_begin(sink->decoder, cpu);
}

static uint64_t decode_page(struct page_sink *pages, uint8_t *page)
{
	return decoder_page(inlet_of(pages)->sink->decoder, page).last_event_ns;
}

static void end_pages(struct page_sink *pages, const struct cpu_pipe *pipe)
{
	struct buffer_inlet *inlet = inlet_of(pages);
	struct decoder_sink *sink = inlet->sink;
	struct decoder_cpu *cpu = &sink->cpus[pipe->index].decoded;

	decoder_end(sink->decoder);
	*inlet->sequence = *sink->sequence;
	/* Another buffer may be ahead on this CPU. */
	cpu->last_event_ns = MAX(cpu->last_event_ns, sink->at_begin.last_event_ns);
	if (!ftrace_buffer_is_lazy(inlet->buffer))
		inlet->accounts[pipe->index].records_read += cpu->records - sink->at_begin.records;
	if (cpu->pages_after_loss != sink->at_begin.pages_after_loss)
		count_losses(inlet, pipe->index);

	uint64_t unknown = decoder_stats(sink->decoder)->records_unknown;
	writer_count_lost(sink->setup->env->writer, unknown - sink->unknown_counted, COUNT_EXACT,
			  "the kernel has no usable format for their records; a module may have "
			  "been unloaded");
	sink->unknown_counted = unknown;
}

struct page_sink *decoder_sink_for(struct decoder_sink *sink, const struct ftrace_buffer *buffer)
{
	return &sink->inlets[buffer - sink->setup->buffers].pages;
}

void decoder_sink_report_seen(struct decoder_sink *sink, uint64_t complete_until_ns,
			      uint64_t unread_from_ns)
{
	struct source_host *host = sink->setup->env->host;
	struct seen seen = decoder_seen(sink->decoder);

	if (sink->setup->marker_buffer)
		marker_owners_learn(&sink->setup->marker_owners, seen.changes, seen.change_count);
	seen.complete_until_ns = complete_until_ns;
	seen.unread_from_ns = unread_from_ns;
	if (seen.change_count || seen.tid_count || seen.inode_count || seen.complete_until_ns)
		host->seen(host, &seen);
	decoder_forget_seen(sink->decoder);
}

void decoder_sink_continue_from(struct decoder_sink *sink, const struct cpu_pipe *pipe,
				uint64_t trace_ns)
{
	sink->cpus[pipe->index].decoded.last_event_ns = trace_ns;
}

void decoder_sink_start_anew(struct decoder_sink *sink)
{
	for (size_t i = 0; i < sink->cpu_count; i++) {
		sink->cpus[i].decoded.has_switched = false;
		sink->cpus[i].decoded.awaited_stack = AWAITS_NO_STACK;
	}
}

void decoder_sink_mark_gap(struct decoder_sink *sink)
{
	for (size_t cpu = 0; cpu < sink->cpu_count; cpu++) {
		sink->cpus[cpu].decoded.follows_loss = true;
		for (size_t i = 0; i < sink->inlet_count; i++)
			sink->inlets[i].accounts[cpu].follows_gap = true;
	}
}

void decoder_sink_count_read(struct decoder_sink *sink, const struct ftrace_buffer *buffer,
			     const struct cpu_pipe *pipe, uint64_t records)
{
	inlet_of(decoder_sink_for(sink, buffer))->accounts[pipe->index].records_read += records;
}

void decoder_sink_read_stats(struct decoder_sink *sink, bool is_last)
{
	for (size_t cpu = 0; cpu < sink->cpu_count; cpu++) {
		sink->cpus[cpu].at_flush = (struct ring_stats){ 0 };
		for (size_t i = 0; i < sink->inlet_count; i++) {
			struct buffer_inlet *inlet = &sink->inlets[i];

			count_losses(inlet, cpu);
			if (is_last)
				count_undelivered(inlet, cpu);
			ring_stats_add(&sink->cpus[cpu].at_flush, &inlet->accounts[cpu].stats);
		}
	}
}

static bool add_inlet(struct decoder_sink *sink, size_t index)
{
	const struct setup *setup = sink->setup;
	struct buffer_inlet *inlet = &sink->inlets[sink->inlet_count++];

	*inlet = (struct buffer_inlet){
		.pages = { begin_pages, decode_page, end_pages },
		.sink = sink,
		.buffer = &setup->buffers[index],
		/*
		 * Each buffer has its own, so that time never goes back for one CPU of a sequence.
		 * Perfetto relates a clock such as `local` for only one, so then they share it.
		 */
		.sequence = &sink->sequences[setup_clock_id(setup) < 0 ? 0 : index],
		.accounts = calloc(sink->cpu_count, sizeof(struct ring_account)),
	};
	if (!inlet->sequence->writer)
		sequence_init(inlet->sequence, setup->env->writer, setup->env->entries[0].buffer);
	for (size_t i = 0; inlet->accounts && i < sink->cpu_count; i++) {
		struct cpu_totals *cpu = &sink->cpus[i];

		/* A borrowed buffer may have lost events before our time. */
		cpu->decoded.cpu = inlet->buffer->reader.pipes.items[i].cpu;
		read_stats(inlet->buffer, cpu->decoded.cpu, &inlet->accounts[i].stats);
		ring_stats_add(&cpu->at_start, &inlet->accounts[i].stats);
		cpu->at_flush = cpu->at_start;
	}
	return inlet->accounts;
}

struct decoder_sink *decoder_sink_new(struct setup *setup, struct decoder *decoder,
				      struct sequence *sequence, struct error *err)
{
	struct decoder_sink *sink = malloc(sizeof(*sink));
	size_t cpu_count = setup->buffers[0].reader.pipes.count;

	if (!sink)
		return error_no_memory(err), NULL;
	*sink = (struct decoder_sink){
		.setup = setup,
		.decoder = decoder,
		.sequence = sequence,
		.cpus = calloc(cpu_count, sizeof(struct cpu_totals)),
		.cpu_count = cpu_count,
	};
	bool is_whole = sink->cpus;
	for (size_t i = 0; is_whole && i < setup->buffer_count; i++)
		is_whole = !ftrace_buffer_is_recorded(&setup->buffers[i]) || add_inlet(sink, i);
	if (!is_whole) {
		decoder_sink_free(sink);
		return error_no_memory(err), NULL;
	}
	sink->has_other_clock = setup_clock_id(setup) != CLOCK_BOOTTIME;
	if (sink->has_other_clock)
		relate_clocks(sink);
	decoder_set_time_offset(decoder, (int64_t)setup->walker.time_offset_ns);
	return sink;
}

void decoder_sink_free(struct decoder_sink *sink)
{
	if (!sink)
		return;
	for (size_t i = 0; i < MOST_BUFFERS; i++)
		free(sink->inlets[i].accounts);
	free(sink->cpus);
	free(sink);
}

void decoder_sink_write_empty_bundles(const struct decoder_sink *sink, struct sequence *sequence)
{
	for (size_t i = 0; i < sink->cpu_count; i++) {
		FtraceEventBundle bundle = FTRACE_EVENT_BUNDLE__INIT;
		TracePacket packet = TRACE_PACKET__INIT;

		PROTO_SET(&bundle, cpu, sink->cpus[i].decoded.cpu);
		packet.ftrace_events = &bundle;
		sequence_write(sequence, &packet);
	}
}

const struct cpu_totals *decoder_sink_cpus(const struct decoder_sink *sink, size_t *count)
{
	*count = sink->cpu_count;
	return sink->cpus;
}
