#include "report/summary/trust.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/units.h"

#define PACKET(field) FIELD_TracePacket_##field
#define MOST_NAMED_CPUS 8
#define MOST_NAMED_EVENTS 4

/* The packets that show a source to be at work. Other sources are judged together. */
static const struct {
	const char *name;
	uint32_t packets[2];
} known_sources[] = {
	{ "linux.ftrace", { PACKET(ftrace_events) } },
	{ "linux.perf", { PACKET(perf_sample), PACKET(stack_sample) } },
	{ "linux.process_stats", { PACKET(process_tree), PACKET(process_stats) } },
	{ "linux.inode_file_map", { PACKET(inode_file_map) } },
	{ "linux.sys_stats", { PACKET(sys_stats) } },
	{ "linux.sysfs_power", { PACKET(battery) } },
	{ "linux.system_info", { PACKET(cpu_info) } },
	{ "tracetap.cgroups", { PACKET(cgroups) } },
	{ "track_event", { PACKET(track_event) } },
};

/* What the recorder writes whatever the sources are. */
static const uint32_t service_packets[] = {
	0,
	PACKET(clock_snapshot),
	PACKET(trace_config),
	PACKET(ftrace_stats),
	PACKET(trace_stats),
	PACKET(synchronization_marker),
	PACKET(system_info),
	PACKET(trigger),
	PACKET(service_event),
	PACKET(trace_uuid),
	PACKET(clone_snapshot_trigger),
	PACKET(trace_attributes),
	PACKET(interrupt_info),
	72,  /* extension_descriptor */
	120, /* the names of a trace.dat's threads */
	124, /* trace_provenance */
};

static void say(json_t **list, const char *format, ...) PRINTF_LIKE(2, 3);
static void say(json_t **list, const char *format, ...)
{
	char text[KIB];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	json_list_add(list, json_of_text(span_of_text(text)));
}

static void say_count(json_t **list, const char *what, uint64_t count, const char *remedy)
{
	if (count)
		say(list, "%s: %s%s", what, units_count(count).text, remedy);
}

static void add_notes(json_t **list, const struct notes *notes, enum note_kind kind)
{
	MAP_FOR_EACH(struct note, note, &notes->kept)
		if (note->kind == kind)
			json_list_add(list, json_of_text(span_of_text(note_text(note))));
}

/* Whether there are packets that neither the recorder nor a known source in the config wrote. */
static bool has_other_data(const struct facts *facts)
{
	uint64_t count = 0;

	MAP_FOR_EACH(struct packet_tally, tally, &facts->packets)
		count += tally->count;
	for (size_t i = 0; i < ARRAY_SIZE(service_packets); i++)
		count -= facts_count_packets(facts, service_packets[i]);
	for (size_t i = 0; i < ARRAY_SIZE(known_sources); i++) {
		const char *name = known_sources[i].name;

		for (size_t j = 0; j < 2 && map_find(&facts->sources, name, strlen(name)); j++)
			if (known_sources[i].packets[j])
				count -= facts_count_packets(facts, known_sources[i].packets[j]);
	}
	return count > 0;
}

static bool is_silent(const struct reader *reader, struct span source)
{
	const struct facts *facts = &reader->facts;

	if (span_is(source, "linux.ftrace"))
		return reader->covered_by_kernel.first > reader->covered_by_kernel.last;
	for (size_t i = 0; i < ARRAY_SIZE(known_sources); i++) {
		const uint32_t *packets = known_sources[i].packets;

		if (span_is(source, known_sources[i].name))
			return !facts_count_packets(facts, packets[0]) &&
			       !(packets[1] && facts_count_packets(facts, packets[1]));
	}
	return !has_other_data(facts);
}

static json_t *silent_sources(const struct reader *reader, json_t **warnings)
{
	json_t *list = json_array();

	MAP_FOR_EACH(char, source, &reader->facts.sources) {
		if (!is_silent(reader, map_key(source)) ||
		    (reader->facts.track_event_is_optional &&
		     span_is(map_key(source), "track_event")))
			continue;
		json_list_add(&list, json_of_text(map_key(source)));
		say(warnings, "the data source %s gave nothing",
		    (const char *)map_key(source).data);
	}
	return list;
}

static json_t *cpu_losses(const struct facts *facts, json_t **problems)
{
	json_t *list = json_array();
	size_t count = 0;

	for (size_t i = 0; i < facts->cpus.count; i++) {
		const struct cpu_facts *cpu = &facts->cpus.items[i];

		if (!cpu->gaps && !cpu->lost_events)
			continue;
		json_list_add(&list, json_pack("{si so so}", "cpu", (int)i, "lost_events",
					       json_of_count(cpu->lost_events), "gaps",
					       json_of_count(cpu->gaps)));
		if (++count > MOST_NAMED_CPUS)
			continue;
		if (cpu->lost_events)
			say(problems, "CPU %zu lost %s events", i,
			    units_count(cpu->lost_events).text);
		else
			say(problems, "CPU %zu lost events in %s %s", i,
			    units_count(cpu->gaps).text, cpu->gaps == 1 ? "place" : "places");
	}
	say_count(problems, "other CPUs that lost events", count - MIN(count, MOST_NAMED_CPUS), "");
	if (count)
		say(problems, "times near a loss are unreliable; raise ftrace_config's "
			      "buffer_size_kb, or record fewer events");
	return list;
}

/* tracetap sums up its rings, and what its sources left unnamed, itself. */
static bool has_remarks(const struct facts *facts)
{
	MAP_FOR_EACH(struct note, note, &facts->recorder_notes.kept)
		if (note->kind == NOTE_REMARK)
			return true;
	return false;
}

static bool has_own_summary(const struct facts *facts, uint32_t packet)
{
	return has_remarks(facts) && facts_count_packets(facts, packet);
}

static void say_losses(const struct reader *reader, json_t **problems, json_t **warnings)
{
	const uint64_t *counts = reader->facts.recorder_counts;
	const struct buffer_losses *buffers = &reader->facts.buffers;
	int64_t incomplete = reader->complete_from - reader->covered.first;

	/* tracetap says these in its own words, unless the file is an early piece of a recording.
	 */
	if (!reader->facts.recorder_notes.has_shortfall) {
		say_count(problems, "events lost by the kernel and applications",
			  counts[RECORDER_LOST],
			  reader->facts.may_have_lost_more ? " or more" : "");
		if (reader->facts.may_have_lost_more && !counts[RECORDER_LOST])
			say(problems, "an unknown number of events was lost");
		say_count(problems, "events refused by a full buffer", counts[RECORDER_REFUSED],
			  "; raise its size_kb");
	}
	if (!counts[RECORDER_REFUSED])
		say_count(problems, "chunks refused by a full buffer", buffers->chunks_discarded,
			  "; raise its size_kb");
	say_count(problems, "gaps in what applications wrote",
		  MAX(buffers->writer_losses, reader->sequences.gaps), "");
	say_count(problems, "chunks that applications wrote wrongly", buffers->malformed_chunks,
		  "");
	say_count(problems, "packets that could not be completed", buffers->failed_patches, "");
	say_count(problems, "invalid packets that the recorder dropped", buffers->invalid_packets,
		  "");
	if (!counts[RECORDER_LOST])
		say_count(problems, "samples that the kernel lost", reader->stacks.records_lost,
			  "; raise ring_buffer_pages");
	say_count(problems, "flushes that failed", buffers->failed_flushes, "");
	if (buffers->has_final_flush_failed && !buffers->failed_flushes)
		say(problems, "the last flush failed, so the end may lack events");
	if (!counts[RECORDER_OVERWRITTEN])
		say_count(warnings, "the ring wrapped; older chunks overwritten",
			  buffers->chunks_overwritten, "");
	else if (!has_remarks(&reader->facts))
		say_count(warnings, "the ring wrapped; older events overwritten",
			  counts[RECORDER_OVERWRITTEN], "");
	if (incomplete > 0 && reader->complete_from > reader->started_at)
		say(warnings, "kernel figures leave out the first %s, which some CPUs lack",
		    units_time((uint64_t)incomplete).text);
}

/* One line for them all: atrace categories name dozens of events that only some vendors have. */
static json_t *say_events(json_t **problems, const char *what, const struct map *events)
{
	json_t *list = json_array();
	char text[KIB] = "";
	size_t count = 0;

	MAP_FOR_EACH(char, event, events) {
		json_list_add(&list, json_of_text(map_key(event)));
		if (count++ < MOST_NAMED_EVENTS)
			snprintf(text + strlen(text), sizeof(text) - strlen(text), "%s%.100s",
				 count > 1 ? ", " : "", (const char *)map_key(event).data);
	}
	if (count > MOST_NAMED_EVENTS)
		say(problems, "%s %s and %zu more, which --json lists", what, text,
		    count - MOST_NAMED_EVENTS);
	else if (count)
		say(problems, "%s %s", what, text);
	return list;
}

static bool has_note_with(const struct facts *facts, const char *word)
{
	MAP_FOR_EACH(struct note, note, &facts->recorder_notes.kept)
		if (note->kind == NOTE_WARNING && strstr(note_text(note), word))
			return true;
	return false;
}

/* Under a pid filter, most switches are left out on purpose. */
static uint64_t count_missing_switches(const struct replay *replay)
{
	return replay->reader->facts.traced_pids.count ? 0 : replay->missing_switches;
}

static void say_kernel_gaps(const struct replay *replay, json_t **problems, json_t **warnings)
{
	const struct facts *facts = &replay->reader->facts;

	if (facts->has_unreadable_pages)
		say(problems, "the recorder could not read some of the kernel's pages");
	say_count(problems, "hits that kprobes missed",
		  facts->missed_probes[1] - MIN(facts->missed_probes[0], facts->missed_probes[1]),
		  "");
	if (!has_note_with(facts, "sched_switch"))
		say_count(warnings, "places where a sched_switch is missing",
			  count_missing_switches(replay),
			  "; the turns and waits across them are left out");
	if (replay->malformed_markers)
		say(warnings, "markers left out because they are malformed: %s, such as %.200s",
		    units_count(replay->malformed_markers).text,
		    name_text(replay->first_malformed_marker));
}

static json_t *unnamed_pids(const struct task_table *tasks, const struct facts *facts,
			    json_t **warnings)
{
	json_t *list = json_array();
	uint64_t unnamed = 0;
	uint64_t active = 0;

	for (size_t i = 0; i < tasks->threads.count; i++) {
		const struct thread *thread = tasks->threads.items[i];
		const struct process *process = process_of(thread);

		active += thread->was_active;
		if (!thread->was_active || (!process->is_guess && (process->name || thread->name)))
			continue;
		unnamed++;
		json_list_add(&list, json_integer(thread->tid));
	}
	if (unnamed && !has_own_summary(facts, PACKET(process_tree)))
		say(warnings,
		    "%s of %s threads have no known process or no name; linux.process_stats and "
		    "task/task_newtask supply them",
		    units_count(unnamed).text, units_count(active).text);
	return list;
}

json_t *trust_json(const struct replay *replay, uint64_t unnamed_inodes)
{
	const struct reader *reader = replay->reader;
	const struct facts *facts = &reader->facts;
	json_t *problems = json_array();
	json_t *warnings = json_array();
	json_t *remarks = json_array();

	add_notes(&problems, &reader->diagnostics.warnings, NOTE_SHORTFALL);
	add_notes(&problems, &facts->recorder_notes, NOTE_SHORTFALL);
	add_notes(&warnings, &reader->diagnostics.warnings, NOTE_WARNING);
	add_notes(&warnings, &facts->recorder_notes, NOTE_WARNING);
	add_notes(&remarks, &facts->recorder_notes, NOTE_REMARK);

	json_t *losses = cpu_losses(facts, &problems);
	json_t *absent = say_events(&problems, "the kernel has no event", &facts->absent_events);
	json_t *failed = say_events(&problems, "could not enable", &facts->failed_events);
	say_losses(reader, &problems, &warnings);
	say_kernel_gaps(replay, &problems, &warnings);
	if (facts_show_cut(facts) && !reader->totals.is_truncated)
		say(&problems, "the trace was cut short: its recorder did not finish it");

	if (facts->traced_pids.count)
		say(&warnings, "recorded with a pid filter: other processes have no times");

	json_t *silent = silent_sources(reader, &warnings);
	json_t *pids = unnamed_pids(&replay->tasks, facts, &warnings);
	if (!has_own_summary(facts, PACKET(inode_file_map)))
		say_count(&warnings, "inodes without a path", unnamed_inodes,
			  facts_count_packets(facts, PACKET(inode_file_map))
				  ? ""
				  : "; record with linux.inode_file_map");
	return json_pack(
		"{sb so so so sb sI so so so so so so so so so so so so so}", "complete",
		!json_array_size(problems), "problems", problems, "warnings", warnings, "remarks",
		remarks, "truncated", reader->totals.is_truncated, "all_cpus_from_ns",
		(json_int_t)MAX(reader->complete_from - reader->covered.first, 0), "cpu_losses",
		losses, "events_lost", json_of_count(facts->recorder_counts[RECORDER_LOST]),
		"events_refused", json_of_count(facts->recorder_counts[RECORDER_REFUSED]),
		"events_overwritten", json_of_count(facts->recorder_counts[RECORDER_OVERWRITTEN]),
		"skipped_packets", json_of_count(reader->sequences.skipped), "damaged_packets",
		json_of_count(reader_count_damage(reader)), "silent_sources", silent,
		"unnamed_pids", pids, "unnamed_inodes", json_of_count(unnamed_inodes),
		"absent_events", absent, "failed_events", failed, "missing_switches",
		json_of_count(count_missing_switches(replay)), "malformed_markers",
		json_of_count(replay->malformed_markers));
}
