#include "ftrace/statistics.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/units.h"

static FtraceCpuStats cpu_message(const struct drain_cpu *cpu, bool is_start)
{
	const struct ring_stats *ring = is_start ? &cpu->at_start : &cpu->at_flush;
	FtraceCpuStats message = FTRACE_CPU_STATS__INIT;

	message.has_cpu = message.has_entries = message.has_overrun = true;
	message.has_commit_overrun = message.has_bytes_read = message.has_oldest_event_ts = true;
	message.has_now_ts = message.has_dropped_events = message.has_read_events = true;
	message.cpu = cpu->decoded.cpu;
	message.entries = ring->entries;
	message.overrun = ring->overrun;
	message.commit_overrun = ring->commit_overrun;
	message.bytes_read = ring->bytes;
	message.oldest_event_ts = (double)ring->oldest_event_ns / NS_PER_S;
	message.now_ts = (double)ring->now_ns / NS_PER_S;
	/* The format has one field for events that a full buffer turned away, whichever it was. */
	message.dropped_events =
		ring->dropped_events + (is_start ? 0 : cpu->decoded.events_refused);
	message.read_events = ring->read_events;
	return message;
}

static void describe_start(const struct statistics *statistics, FtraceStats *message)
{
	const struct ftrace_plan *plan = statistics->setup->plan;

	message->unknown_ftrace_events = plan->absent.list.items;
	message->n_unknown_ftrace_events = plan->absent.list.count;
	message->failed_ftrace_events = plan->failed.list.items;
	message->n_failed_ftrace_events = plan->failed.list.count;
	message->atrace_errors = (char *)statistics->atrace_error;
	message->has_preserve_ftrace_buffer = message->preserve_ftrace_buffer = plan->preserve;
}

void statistics_write(const struct statistics *statistics, FtraceStats__Phase phase,
		      struct sequence *sequence)
{
	const struct setup *setup = statistics->setup;
	bool is_start = phase == FTRACE_STATS__PHASE__START_OF_TRACE;
	size_t count;
	const struct drain_cpu *cpus = drain_cpus(statistics->drain, &count);
	AUTO_FREE FtraceCpuStats *messages = calloc(count, sizeof(*messages));
	AUTO_FREE FtraceCpuStats **pointers = calloc(count, sizeof(FtraceCpuStats *));
	FtraceStats message = FTRACE_STATS__INIT;
	TracePacket packet = TRACE_PACKET__INIT;
	FtraceKprobeStats kprobes;

	for (size_t i = 0; messages && pointers && i < count; i++) {
		messages[i] = cpu_message(&cpus[i], is_start);
		pointers[message.n_cpu_stats++] = &messages[i];
	}
	message.cpu_stats = pointers;
	message.has_phase = message.has_cpu_buffer_size_pages = true;
	message.phase = phase;
	message.cpu_buffer_size_pages =
		setup->lanes[0].size_kb * KIB / decoder_page_size(statistics->decoder);
	message.kernel_symbols_parsed = decoder_stats(statistics->decoder)->symbols_parsed;
	message.has_kernel_symbols_parsed = message.kernel_symbols_parsed;
	if (dynamic_kprobe_stats(&setup->dynamic, &kprobes))
		message.kprobe_stats = &kprobes;
	if (is_start) {
		kprobes.hits = kprobes.misses = 0;
		describe_start(statistics, &message);
		/* The importer must sort this before the old events, or it drops them. */
		packet.has_timestamp = setup->plan->preserve;
	}
	packet.ftrace_stats = &message;
	sequence_write(sequence, &packet);
}

static uint64_t lost_in_kernel(const struct drain_cpu *cpu)
{
	uint64_t before = ring_stats_lost(&cpu->at_start);

	return MAX(ring_stats_lost(&cpu->at_flush), before) - before;
}

static uint64_t refused_by_buffer(const struct drain_cpu *cpu)
{
	return cpu->decoded.events_refused;
}

static uint64_t pages_damaged(const struct drain_cpu *cpu)
{
	return cpu->decoded.pages_damaged;
}

static void note_by_cpu(const struct drain *drain, uint64_t (*measure)(const struct drain_cpu *),
			const char *what, const char *remedy, struct notes *notes)
{
	AUTO(names_clear) struct names shares = { 0 };
	size_t count;
	const struct drain_cpu *cpus = drain_cpus(drain, &count);
	uint64_t total = 0;

	for (size_t i = 0; i < count; i++) {
		uint64_t share = measure(&cpus[i]);

		total += share;
		if (share)
			names_add(&shares, tracefs_path("%s on CPU %u", units_count(share).text,
							cpus[i].decoded.cpu)
						   .text);
	}
	if (total)
		notes_add(notes, NOTE_SHORTFALL, "%s %s (%s)%s", units_count(total).text, what,
			  names_brief(&shares, 16).text, remedy);
}

static void note_count(uint64_t count, enum note_kind kind, const char *what, struct notes *notes)
{
	if (count)
		notes_add(notes, kind, "%s %s", units_count(count).text, what);
}

void statistics_note_losses(const struct statistics *statistics, struct notes *notes)
{
	const struct setup *setup = statistics->setup;
	const struct decoder_stats *decoded = decoder_stats(statistics->decoder);
	FtraceKprobeStats kprobes;

	note_by_cpu(statistics->drain, lost_in_kernel, "events were lost in the kernel",
		    "; raise buffer_size_kb, or record fewer events", notes);
	note_by_cpu(statistics->drain, refused_by_buffer, "kernel events did not fit the buffer",
		    "; raise its size_kb", notes);
	note_by_cpu(statistics->drain, pages_damaged, "of the kernel's pages were damaged", "",
		    notes);
	note_count(decoded->records_short, NOTE_SHORTFALL,
		   "kernel events were shorter than their format, and left out", notes);
	note_count(decoded->fields_damaged, NOTE_SHORTFALL,
		   "fields of kernel events were damaged, and left out", notes);
	note_count(decoded->fields_odd, NOTE_WARNING,
		   "fields in the kernel's event formats cannot be read, and are left out", notes);
	note_count(decoded->records_unknown, NOTE_WARNING,
		   "kernel records were of kinds that were not asked for, and left out", notes);
	note_count(decoded->mentions_dropped, NOTE_WARNING,
		   "mentions of threads or inodes came too fast to be looked up", notes);
	if (decoded->symbols_hidden)
		notes_add(notes, NOTE_SHORTFALL,
			  "kernel functions have no names, since /proc/kallsyms hides their "
			  "addresses; lower the sysctl kernel.kptr_restrict to 1");
	if (dynamic_kprobe_stats(&setup->dynamic, &kprobes))
		note_count(kprobes.misses, NOTE_SHORTFALL, "calls were missed by kprobes", notes);
	for (size_t i = 0; i < setup->lane_count; i++)
		note_count(
			dynamic_rss_dropped(&setup->dynamic, &setup->lanes[i].instance),
			NOTE_SHORTFALL,
			"changes of memory use were lost, since the kernel throttles only so many "
			"processes; record kmem/rss_stat without throttle_rss_stat",
			notes);
}
