#include "report/read/facts.h"

#include <stdlib.h>

#include "base/clock.h"
#include "report/read/message.h"

#define MOST_RECORDER_NOTES 500
#define MOST_SOURCES 1000
#define MOST_PACKET_KINDS 1000

struct kernel_loss {
	uint32_t cpu;
	uint64_t at_start, at_end;
};

void facts_init(struct facts *facts, struct name_pool *names)
{
	*facts = (struct facts){ .names = names,
				 .sources = MAP_OF(char),
				 .absent_events = MAP_OF(char),
				 .failed_events = MAP_OF(char),
				 .packets = MAP_OF(struct packet_tally),
				 .kernel_loss = MAP_OF(struct kernel_loss),
				 .recorder_notes = NOTES_INIT };
}

void facts_clear(struct facts *facts)
{
	free(facts->cpus.items);
	map_clear(&facts->sources, NULL);
	map_clear(&facts->absent_events, NULL);
	map_clear(&facts->failed_events, NULL);
	map_clear(&facts->packets, NULL);
	map_clear(&facts->kernel_loss, NULL);
	notes_clear(&facts->recorder_notes);
}

static bool add_cpu(struct facts *facts, uint64_t cpu)
{
	struct diagnostics *diagnostics = facts->names->diagnostics;
	bool has_room = diagnostics_has_room(diagnostics, MIN(cpu, LIMIT_CPUS), LIMIT_CPUS, "CPUs");

	while (has_room && facts->cpus.count <= cpu)
		has_room = diagnostics_check_memory(
			diagnostics, ARRAY_PUSH(&facts->cpus, (struct cpu_facts){ 0 }));
	return has_room;
}

struct cpu_facts *facts_of_cpu(struct facts *facts, uint64_t cpu)
{
	return add_cpu(facts, cpu) ? &facts->cpus.items[cpu] : NULL;
}

static void add_note(struct facts *facts, enum note_kind kind, const char *prefix, struct span text)
{
	if (text.size && map_count(&facts->recorder_notes.kept) < MOST_RECORDER_NOTES)
		notes_add(&facts->recorder_notes, kind, "%s%.*s", prefix, (int)text.size,
			  text.data);
}

static void read_system_info(struct facts *facts, struct span info)
{
	struct span uts = wire_find(info, FIELD_SystemInfo_utsname).bytes;
	struct span recorder = wire_find(info, FIELD_SystemInfo_tracing_service_version).bytes;

	if (recorder.size)
		facts->recorder = name_of(facts->names, recorder);
	if (!uts.size)
		return;
	facts->system = name_of(facts->names, wire_find(uts, FIELD_Utsname_sysname).bytes);
	facts->release = name_of(facts->names, wire_find(uts, FIELD_Utsname_release).bytes);
	facts->machine = name_of(facts->names, wire_find(uts, FIELD_Utsname_machine).bytes);
}

static void read_pid_filter(struct facts *facts, struct span source)
{
	uint64_t tids[MOST_LISTED_PIDS];
	size_t count = repeated_numbers(
		wire_find(source, FIELD_DataSourceConfig_ftrace_config).bytes,
		FIELD_FtraceConfig_tids_to_trace, WIRE_VARINT, tids, ARRAY_SIZE(tids));

	for (size_t i = 0; i < count; i++)
		pid_set_add(&facts->traced_pids, (int32_t)tids[i]);
}

static void read_config(struct facts *facts, struct span config)
{
	struct wire_field field;

	facts->duration_ns = (uint32_t)wire_find(config, FIELD_TraceConfig_duration_ms).value *
			     (uint64_t)NS_PER_MS;
	WIRE_FOR_EACH(field, config) {
		if (field.number != FIELD_TraceConfig_data_sources)
			continue;

		struct span source =
			wire_find(field.bytes, FIELD_TraceConfig_DataSource_config).bytes;
		const struct name *name =
			name_of(facts->names, wire_find(source, FIELD_DataSourceConfig_name).bytes);
		if (name)
			diagnostics_put(facts->names->diagnostics, &facts->sources, name_span(name),
					MOST_SOURCES, "data sources");
		read_pid_filter(facts, source);
	}
}

static void read_attribute(struct facts *facts, struct span attribute)
{
	static const char *const counts[] = {
		[RECORDER_LOST] = "tracetap.events_lost",
		[RECORDER_REFUSED] = "tracetap.events_refused",
		[RECORDER_OVERWRITTEN] = "tracetap.events_overwritten",
	};
	static const char *const notes[] = {
		[NOTE_REMARK] = "tracetap.remark.",
		[NOTE_WARNING] = "tracetap.warning.",
		[NOTE_SHORTFALL] = "tracetap.shortfall.",
	};
	struct message fields;

	message_read(&fields, attribute);
	struct span key = message_bytes(&fields, FIELD_TraceAttributes_Attribute_key);
	struct span text = message_bytes(&fields, FIELD_TraceAttributes_Attribute_string_value);
	uint64_t number = message_number(&fields, FIELD_TraceAttributes_Attribute_long_value);
	facts->is_piece |= span_is(key, "tracetap.series");
	if (span_is(key, "tracetap.command_pid"))
		facts->command_pid = (int32_t)number;
	facts->may_have_lost_more |= span_is(key, "tracetap.events_lost_at_least");
	facts->files_begun += span_is(key, "tracetap.begin");
	facts->files_ended += span_is(key, "tracetap.end");
	facts->track_event_is_optional |= span_is(key, "tracetap.track_event_is_optional");
	facts->is_of_series |= span_is(key, "tracetap.series");
	facts->has_loss_count |= span_is(key, counts[RECORDER_LOST]);
	/* Its threads come in packets of their own. No thread has this number. */
	if (span_is(key, "tracetap.traced_cgroup"))
		pid_set_add(&facts->traced_pids, -1);
	if (span_is(key, "tracetap.traced_pids"))
		pid_set_parse(&facts->traced_pids, text);
	for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
		if (span_is(key, counts[i]))
			facts->recorder_counts[i] = number;
	for (size_t i = 0; i < ARRAY_SIZE(notes); i++)
		if (span_starts_with(key, notes[i]))
			add_note(facts, (enum note_kind)i, "", text);
}

static void read_cpu_stats(struct facts *facts, uint32_t sequence, struct span bytes, bool is_start)
{
	struct message stats;

	message_read(&stats, bytes);
	uint32_t key[] = { sequence, (uint32_t)message_number(&stats, FIELD_FtraceCpuStats_cpu) };
	struct kernel_loss *loss = diagnostics_put(facts->names->diagnostics, &facts->kernel_loss,
						   KEY_OF(key), LIMIT_SEQUENCES, "kernel buffers");
	if (!loss)
		return;
	loss->cpu = key[1];
	*(is_start ? &loss->at_start : &loss->at_end) =
		message_number(&stats, FIELD_FtraceCpuStats_overrun) +
		message_number(&stats, FIELD_FtraceCpuStats_commit_overrun) +
		message_number(&stats, FIELD_FtraceCpuStats_dropped_events);
}

static void add_event_name(struct facts *facts, struct map *events, struct span name)
{
	name.size = MIN(name.size, LIMIT_NAME_LENGTH);
	diagnostics_put(facts->names->diagnostics, events, name, LIMIT_EVENT_TYPES,
			"absent events");
}

static void read_ftrace_stats(struct facts *facts, uint32_t sequence, struct span stats)
{
	bool is_start =
		wire_find(stats, FIELD_FtraceStats_phase).value == ENUM_FtraceStats_START_OF_TRACE;
	struct wire_field field;

	WIRE_FOR_EACH(field, stats) {
		if (field.number == FIELD_FtraceStats_cpu_stats)
			read_cpu_stats(facts, sequence, field.bytes, is_start);
		else if (field.number == FIELD_FtraceStats_preserve_ftrace_buffer)
			facts->keeps_old_events |= is_start && field.value;
		/* tracetap's own notes say the same, with the remedy. */
		else if (facts_are_from_tracetap(facts))
			continue;
		else if (field.number == FIELD_FtraceStats_unknown_ftrace_events)
			add_event_name(facts, &facts->absent_events, field.bytes);
		else if (field.number == FIELD_FtraceStats_failed_ftrace_events)
			add_event_name(facts, &facts->failed_events, field.bytes);
		else if (field.number == FIELD_FtraceStats_ftrace_parse_errors)
			facts->has_unreadable_pages = true;
		else if (field.number == FIELD_FtraceStats_kprobe_stats)
			facts->missed_probes[!is_start] =
				wire_find(field.bytes, FIELD_FtraceKprobeStats_misses).value;
		else if (field.number == FIELD_FtraceStats_exclusive_feature_error)
			add_note(facts, NOTE_SHORTFALL, "ftrace: ", field.bytes);
		else if (field.number == FIELD_FtraceStats_atrace_errors)
			add_note(facts, NOTE_WARNING, "atrace: ", field.bytes);
	}
}

static void read_trace_stats(struct buffer_losses *losses, struct span stats)
{
	struct wire_field field;
	struct message buffer;

	*losses = (struct buffer_losses){
		.failed_flushes = wire_find(stats, FIELD_TraceStats_flushes_failed).value,
		.invalid_packets = wire_find(stats, FIELD_TraceStats_invalid_packets).value,
		.has_final_flush_failed =
			wire_find(stats, FIELD_TraceStats_final_flush_outcome).value ==
			ENUM_TraceStats_FINAL_FLUSH_FAILED,
	};
	WIRE_FOR_EACH(field, stats) {
		if (field.number != FIELD_TraceStats_buffer_stats)
			continue;
		message_read(&buffer, field.bytes);
		losses->chunks_overwritten +=
			message_number(&buffer, FIELD_TraceStats_BufferStats_chunks_overwritten);
		losses->chunks_discarded +=
			message_number(&buffer, FIELD_TraceStats_BufferStats_chunks_discarded);
		losses->malformed_chunks +=
			message_number(&buffer, FIELD_TraceStats_BufferStats_abi_violations);
		losses->failed_patches +=
			message_number(&buffer, FIELD_TraceStats_BufferStats_patches_failed);
		losses->writer_losses += message_number(
			&buffer, FIELD_TraceStats_BufferStats_trace_writer_packet_loss);
	}
}

void facts_read_packet(struct facts *facts, uint32_t sequence, uint32_t number, struct span payload,
		       size_t packet_size)
{
	struct packet_tally *tally =
		diagnostics_put(facts->names->diagnostics, &facts->packets, KEY_OF(number),
				MOST_PACKET_KINDS, "kinds of packet");
	struct wire_field field;

	if (tally) {
		tally->count++;
		tally->bytes += packet_size;
	}
	if (number == FIELD_TracePacket_system_info)
		read_system_info(facts, payload);
	else if (number == FIELD_TracePacket_trace_config)
		read_config(facts, payload);
	else if (number == FIELD_TracePacket_ftrace_stats)
		read_ftrace_stats(facts, sequence, payload);
	else if (number == FIELD_TracePacket_trace_stats)
		read_trace_stats(&facts->buffers, payload);
	else if (number == FIELD_TracePacket_trace_attributes)
		WIRE_FOR_EACH(field, payload)
			read_attribute(facts, field.bytes);
}

void facts_finish(struct facts *facts)
{
	MAP_FOR_EACH(struct kernel_loss, loss, &facts->kernel_loss)
		if (loss->at_end > loss->at_start && add_cpu(facts, loss->cpu))
			facts->cpus.items[loss->cpu].lost_events += loss->at_end - loss->at_start;
}

uint64_t facts_count_packets(const struct facts *facts, uint32_t number)
{
	const struct packet_tally *tally = map_find(&facts->packets, &number, sizeof(number));

	return tally ? tally->count : 0;
}

bool facts_are_from_tracetap(const struct facts *facts)
{
	return span_starts_with(name_span(facts->recorder), "tracetap") ||
	       strstr(name_text(facts->recorder), "(tracetap");
}

bool facts_show_cut(const struct facts *facts)
{
	if (facts->files_begun)
		return facts->files_begun > facts->files_ended;
	/* Earlier versions marked neither end, but wrote their count of losses in the tail. */
	return (facts_are_from_tracetap(facts) || facts->is_of_series) && !facts->has_loss_count;
}
