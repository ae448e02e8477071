#include "ftrace/statistics.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/units.h"

static FtraceCpuStats cpu_message(const struct cpu_totals *cpu, bool is_start)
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
	/* The format has one field for events that were lost without being overwritten. */
	message.dropped_events = ring->dropped_events;
	if (!is_start)
		message.dropped_events +=
			cpu->decoded.events_refused + cpu->read_by_others + cpu->never_delivered;
	message.read_events = ring->read_events;
	return message;
}

void statistics_write(const struct statistics *statistics, FtraceStats__Phase phase,
		      struct sequence *sequence)
{
	const struct setup *setup = statistics->setup;
	const struct ftrace_plan *plan = setup->plan;
	bool is_start = phase == FTRACE_STATS__PHASE__START_OF_TRACE;
	size_t count;
	const struct cpu_totals *cpus = decoder_sink_cpus(statistics->sink, &count);
	AUTO_FREE FtraceCpuStats *messages = calloc(count, sizeof(*messages));
	AUTO_FREE FtraceCpuStats **pointers = calloc(count, sizeof(FtraceCpuStats *));
	FtraceStats message = FTRACE_STATS__INIT;
	TracePacket packet = TRACE_PACKET__INIT;
	FtraceKprobeStats kprobes = FTRACE_KPROBE_STATS__INIT;
	struct kprobe_counts counts;
	AUTO_FREE char **absent = name_set_array(&plan->absent);
	AUTO_FREE char **failed = name_set_array(&plan->failed);

	for (size_t i = 0; messages && pointers && i < count; i++) {
		messages[i] = cpu_message(&cpus[i], is_start);
		pointers[message.n_cpu_stats++] = &messages[i];
	}
	message.cpu_stats = pointers;
	message.has_phase = message.has_cpu_buffer_size_pages = true;
	message.phase = phase;
	message.cpu_buffer_size_pages =
		setup->buffers[0].size_kb * KIB / decoder_page_size(statistics->decoder);
	message.kernel_symbols_parsed = decoder_stats(statistics->decoder)->symbols_parsed;
	message.has_kernel_symbols_parsed = message.kernel_symbols_parsed;
	if (dynamic_events_count_kprobes(&setup->dynamic, &counts)) {
		PROTO_SET(&kprobes, hits, is_start ? 0 : counts.hits);
		PROTO_SET(&kprobes, misses, is_start ? 0 : counts.misses);
		message.kprobe_stats = &kprobes;
	}
	if (is_start) {
		message.unknown_ftrace_events = absent;
		message.n_unknown_ftrace_events = absent ? name_set_count(&plan->absent) : 0;
		message.failed_ftrace_events = failed;
		message.n_failed_ftrace_events = failed ? name_set_count(&plan->failed) : 0;
		message.atrace_errors = (char *)statistics->atrace_error;
		message.has_preserve_ftrace_buffer = message.preserve_ftrace_buffer =
			plan->preserve;
		/* The importer must sort this before the old events, or it drops them. */
		packet.has_timestamp = plan->preserve;
	}
	packet.ftrace_stats = &message;
	sequence_write(sequence, &packet);
}

static uint64_t lost_in_kernel(const struct cpu_totals *cpu)
{
	return cpu->lost_in_kernel;
}

static uint64_t read_by_others(const struct cpu_totals *cpu)
{
	return cpu->read_by_others;
}

static uint64_t never_delivered(const struct cpu_totals *cpu)
{
	return cpu->never_delivered;
}

static uint64_t refused_by_buffer(const struct cpu_totals *cpu)
{
	return cpu->decoded.events_refused;
}

static uint64_t pages_damaged(const struct cpu_totals *cpu)
{
	return cpu->decoded.pages_damaged;
}

static void note_by_cpu(const struct decoder_sink *sink,
			uint64_t (*measure)(const struct cpu_totals *), const char *what,
			const char *remedy, struct notes *notes)
{
	AUTO(name_set_clear) struct name_set shares = { 0 };
	size_t count;
	const struct cpu_totals *cpus = decoder_sink_cpus(sink, &count);
	uint64_t total = 0;

	for (size_t i = 0; i < count; i++) {
		uint64_t share = measure(&cpus[i]);

		total += share;
		if (share)
			name_set_add(&shares, tracefs_path("%s on CPU %u", units_count(share).text,
							   cpus[i].decoded.cpu)
						      .text);
	}
	if (total)
		notes_add(notes, NOTE_SHORTFALL, "%s %s (%s)%s", units_count(total).text, what,
			  name_set_brief(&shares, 16).text, remedy);
}

static void note_count(uint64_t count, enum note_kind kind, const char *what, struct notes *notes)
{
	if (count)
		notes_add(notes, kind, "%s %s", units_count(count).text, what);
}

static void note_scheduling(const struct statistics *statistics, struct notes *notes)
{
	const struct setup *setup = statistics->setup;
	const struct decoder_stats *decoded = decoder_stats(statistics->decoder);
	const struct planned_event *switches =
		map_find(&setup->plan->events, "sched/sched_switch", strlen("sched/sched_switch"));
	bool is_filtered = options_limit_threads(setup->env->options) || setup->plan->tids.count ||
			   (switches && switches->filter);

	if (!is_filtered && decoded->switch_gaps)
		notes_add(notes, NOTE_REMARK,
			  "the kernel left out a sched_switch in %s place%s, which the trace marks",
			  units_count(decoded->switch_gaps).text,
			  decoded->switch_gaps == 1 ? "" : "s");
	/* Before Linux 5.17 they went to the top-level buffer, whichever instance asked. */
	if (setup->plan->blocked_stacks && decoded->threads_blocked && !decoded->sched_stacks)
		notes_add(notes, NOTE_SHORTFALL, "blocked_stacks: the kernel gave no stacks");
}

void statistics_note_losses(const struct statistics *statistics, struct notes *notes)
{
	const struct setup *setup = statistics->setup;
	const struct decoder_stats *decoded = decoder_stats(statistics->decoder);
	struct kprobe_counts kprobes;

	note_by_cpu(statistics->sink, lost_in_kernel, "events were lost in the kernel",
		    setup->plan->keeps_oldest ? "; raise the buffer's size_kb, or leave out lazy"
					      : "; raise buffer_size_kb, or record fewer events",
		    notes);
	note_by_cpu(statistics->sink, read_by_others,
		    "events were taken from the kernel's buffer by another program",
		    "; reading trace_pipe does that, and so does trace-cmd extract", notes);
	note_by_cpu(statistics->sink, never_delivered,
		    "events were counted by the kernel but never handed over", "", notes);
	note_by_cpu(statistics->sink, refused_by_buffer, "kernel events did not fit the buffer",
		    "; raise its size_kb", notes);
	note_by_cpu(statistics->sink, pages_damaged, "of the kernel's pages were damaged", "",
		    notes);
	note_scheduling(statistics, notes);
	note_count(decoded->records_short, NOTE_SHORTFALL,
		   "kernel events were shorter than their format, and left out", notes);
	note_count(decoded->fields_damaged, NOTE_SHORTFALL,
		   "fields of kernel events were damaged, and left out", notes);
	note_count(decoded->fields_odd, NOTE_WARNING,
		   "fields in the kernel's event formats cannot be read, and are left out", notes);
	note_count(decoded->mentions_dropped, NOTE_WARNING,
		   "mentions of threads or inodes came too fast to be looked up", notes);
	if (decoded->symbols_hidden)
		notes_add(notes, NOTE_SHORTFALL,
			  "kernel functions have no names, since /proc/kallsyms hides their "
			  "addresses; lower the sysctl kernel.kptr_restrict to 1");
	if (dynamic_events_count_kprobes(&setup->dynamic, &kprobes))
		note_count(kprobes.misses, NOTE_SHORTFALL, "calls were missed by kprobes", notes);
	for (size_t i = 0; i < setup->buffer_count; i++)
		if (setup->buffers[i].throttles_rss)
			note_count(rss_throttle_dropped(&setup->buffers[i].instance),
				   NOTE_SHORTFALL,
				   "changes of memory use were lost, since the kernel throttles "
				   "only so many "
				   "processes; record kmem/rss_stat without throttle_rss_stat",
				   notes);
}
