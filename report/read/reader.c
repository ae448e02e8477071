#include "report/read/reader.h"

#include <stdlib.h>

#include "base/cleanup.h"
#include "base/units.h"
#include "protos/trace.pb-c.h"
#include "report/read/archive.h"
#include "report/read/polled_counters.h"
#include "trace/task_name.h"

#define PACKET(field) FIELD_TracePacket_##field
#define BUNDLE(field) FIELD_FtraceEventBundle_##field
/* Each bundle is stored with its sequence's symbols, which may take this many times its size. */
#define SYMBOL_BYTES_PER_BYTE 16

enum {
	SEQ_NEEDS_STATE = 2
};

struct parsed_packet {
	struct message fields;
	struct wire_field payload; /* its number is 0 if there is none */
	struct span extra_fields;
	uint32_t machine;
	int32_t trusted_pid;
	uint64_t offset;
	struct sequence_state *sequence;
};

static void add_event(struct reader *reader, struct clock_time time, enum event_kind kind,
		      struct span payload)
{
	struct event event = { .time = time.time, .payload = payload, .kind = kind };

	batches_add_event(&reader->batches, time.clock, &event, span_of(NULL, 0));
}

static uint32_t read_bundle_clock(struct reader *reader, const struct message *bundle)
{
	uint64_t kind = message_number(bundle, BUNDLE(ftrace_clock));
	struct clock_time pair[] = {
		{ ENUM_BuiltinClock_BUILTIN_CLOCK_BOOTTIME,
		  time_of_wire(message_number(bundle, BUNDLE(boot_timestamp))) },
		{ kind == ENUM_FtraceClock_FTRACE_CLOCK_MONO_RAW
			  ? ENUM_BuiltinClock_BUILTIN_CLOCK_MONOTONIC_RAW
			  : CLOCK_OF_FTRACE,
		  time_of_wire(message_number(bundle, BUNDLE(ftrace_timestamp))) },
	};

	if (kind == ENUM_FtraceClock_FTRACE_CLOCK_UNSPECIFIED)
		return pair[0].clock;
	if (pair[0].time && pair[1].time)
		clock_map_add_rough_pair(&reader->clocks, pair);
	return pair[1].clock;
}

static struct span symbols_for(struct reader *reader, const struct parsed_packet *packet)
{
	struct span symbols =
		span_of(packet->sequence->symbols.items,
			packet->sequence->symbols.count * sizeof(struct kernel_symbol));

	reader->symbol_allowance += SYMBOL_BYTES_PER_BYTE * (uint64_t)packet->payload.bytes.size;
	if (symbols.size > reader->symbol_allowance)
		symbols.size = 0;
	reader->symbol_allowance -= symbols.size;
	return symbols;
}

static void index_bundle(struct reader *reader, const struct parsed_packet *packet, uint32_t clock,
			 struct period period)
{
	struct span bytes = packet->payload.bytes;
	uint64_t offset = packet->offset;

	coverage_add(&reader->batches.coverage, clock, period, true);
	if (packet->extra_fields.size) {
		bytes = extra_fields_join(bytes, packet->extra_fields, &reader->types,
					  &reader->joined);
		offset = NOT_IN_FILE;
	}
	if (offset != NOT_IN_FILE)
		offset += (size_t)(bytes.data - packet->fields.whole.data);
	batches_add_bundle(&reader->batches, bytes, offset,
			   (struct clock_time){ clock, period.first }, symbols_for(reader, packet));
}

static void read_bundle(struct reader *reader, const struct parsed_packet *packet)
{
	struct message bundle;
	struct period period = bundle_survey(packet->payload.bytes, &bundle, &reader->types);
	uint32_t clock = read_bundle_clock(reader, &bundle);
	struct cpu_facts *cpu = facts_of_cpu(&reader->facts, message_number(&bundle, BUNDLE(cpu)));

	/* One with only its CPU says nothing of where that CPU's events begin. */
	if (!cpu || (period.first > period.last && bundle.present == UINT64_C(1) << BUNDLE(cpu)))
		return;
	if (!cpu->has_bundles)
		cpu->complete_from = (struct clock_time){
			clock,
			time_of_wire(
				message_number(&bundle, BUNDLE(previous_bundle_end_timestamp)) |
				message_number(&bundle, BUNDLE(last_read_event_timestamp)))
		};
	cpu->has_bundles = true;
	cpu->gaps += message_number(&bundle, BUNDLE(lost_events)) != 0;
	if (period.first <= period.last)
		index_bundle(reader, packet, clock, period);
}

static void read_namespace(struct reader *reader, struct span entry, uint32_t pid_field,
			   uint32_t tid_field, uint32_t inner_field)
{
	uint64_t levels[32];
	size_t count =
		repeated_numbers(entry, inner_field, WIRE_VARINT, levels, ARRAY_SIZE(levels));

	if (count)
		tracks_add_namespaced(&reader->tracks, (int32_t)wire_find(entry, pid_field).value,
				      (int32_t)wire_find(entry, tid_field).value,
				      (int32_t)levels[count - 1]);
}

static void read_process_tree(struct reader *reader, struct span tree, struct clock_time time)
{
	struct wire_field entry;

	WIRE_FOR_EACH(entry, tree) {
		if (entry.number != FIELD_ProcessTree_processes)
			continue;
		add_event(reader, time, EVENT_PROCESS, entry.bytes);
		read_namespace(reader, entry.bytes, FIELD_ProcessTree_Process_pid,
			       FIELD_ProcessTree_Process_pid, FIELD_ProcessTree_Process_nspid);
	}
	WIRE_FOR_EACH(entry, tree) {
		if (entry.number != FIELD_ProcessTree_threads)
			continue;
		add_event(reader, time, EVENT_THREAD, entry.bytes);
		read_namespace(reader, entry.bytes, FIELD_ProcessTree_Thread_tgid,
			       FIELD_ProcessTree_Thread_tid, FIELD_ProcessTree_Thread_nstid);
	}
}

static void read_track_descriptor(struct reader *reader, const struct parsed_packet *packet)
{
	struct span bytes = packet->payload.bytes;
	struct track *track = tracks_describe(&reader->tracks, bytes, packet->trusted_pid);
	struct span thread = wire_find(bytes, FIELD_TrackDescriptor_thread).bytes;

	if (thread.size)
		sequence_set_thread(packet->sequence, track, thread);
}

static void read_service_event(struct reader *reader, const struct parsed_packet *packet)
{
	int64_t time = time_of_wire(message_number(&packet->fields, PACKET(timestamp)));

	if (wire_find(packet->payload.bytes, FIELD_TracingServiceEvent_tracing_started).value &&
	    (!reader->started_at || time < reader->started_at))
		reader->started_at = time;
}

static void read_timed_packet(struct reader *reader, const struct parsed_packet *packet)
{
	struct span bytes = packet->payload.bytes;
	struct clock_time time = reader->batches.coverage.latest;
	bool has_time = message_has(&packet->fields, PACKET(timestamp));
	bool is_timed = has_time && sequence_take_time(packet->sequence, &packet->fields, &time);

	if (!is_timed)
		time = reader->batches.coverage.latest;
	switch (packet->payload.number) {
	case PACKET(ftrace_events):
		read_bundle(reader, packet);
		break;
	case PACKET(track_event):
		track_events_read(&reader->track_events, packet->sequence, bytes,
				  is_timed ? &time : NULL, packet->fields.whole.size);
		break;
	case PACKET(track_descriptor):
		read_track_descriptor(reader, packet);
		break;
	case PACKET(thread_descriptor):
		sequence_set_thread(packet->sequence,
				    tracks_describe_thread(&reader->tracks, bytes), bytes);
		break;
	case PACKET(process_descriptor):
		tracks_describe_process(&reader->tracks, bytes);
		break;
	case PACKET(process_tree):
		read_process_tree(reader, bytes, time);
		break;
	case PACKET_TASK_NAME:
		add_event(reader, time, EVENT_THREAD, bytes);
		break;
	case PACKET(cgroups):
		add_event(reader, time, EVENT_CGROUPS, bytes);
		break;
	case PACKET(process_stats):
		polled_read_processes(&reader->batches, bytes, time);
		break;
	case PACKET(sys_stats):
		polled_read_system(&reader->batches, bytes, time);
		break;
	case PACKET(perf_sample):
	case PACKET(stack_sample):
		stack_table_read_sample(&reader->stacks, packet->sequence, &packet->payload, time,
					packet->fields.whole.size);
		break;
	case PACKET(battery):
		polled_read_battery(&reader->batches, bytes, time);
		break;
	case PACKET(inode_file_map):
		path_table_read(&reader->paths, bytes);
		break;
	case PACKET_TRANSLATION_TABLE:
		translations_read(&reader->translations, bytes);
		break;
	case PACKET(trigger):
	case PACKET(clone_snapshot_trigger):
		add_event(reader, time, EVENT_TRIGGER, packet->fields.whole);
		break;
	default:
		break;
	}
}

/* Returns whether any field is one that packets have, and of the right shape. */
static bool take_apart(struct parsed_packet *packet, struct span bytes)
{
	struct wire_field field;

	packet->fields.whole = bytes;
	packet->fields.present = 0;
	packet->payload = (struct wire_field){ 0 };
	packet->extra_fields = span_of(NULL, 0);
	packet->machine = 0;
	packet->trusted_pid = 0;
	WIRE_FOR_EACH(field, bytes) {
		message_keep(&packet->fields, &field);
		if (field.number == PACKET(machine_id))
			packet->machine = (uint32_t)field.value;
		else if (field.number == PACKET(trusted_pid))
			packet->trusted_pid = (int32_t)field.value;
		else if (field.number == PACKET(extra_ftrace_fields))
			packet->extra_fields = field.bytes;
		else if (field.type == WIRE_BYTES && field.number != PACKET(interned_data) &&
			 field.number != PACKET(slow_subject) &&
			 field.number != PACKET(trace_packet_defaults) &&
			 (!packet->payload.number ||
			  field.number != PACKET(synchronization_marker)))
			packet->payload = field;
	}
	return message_number(&packet->fields, PACKET(trusted_packet_sequence_id)) ||
	       protobuf_c_message_descriptor_get_field(&trace_packet__descriptor,
						       packet->payload.number);
}

static bool read_packet(void *context, struct span bytes, uint64_t offset)
{
	struct reader *reader = context;
	struct parsed_packet packet;
	bool is_known = take_apart(&packet, bytes);
	const struct message *fields = &packet.fields;

	if (!machine_choice_admits(&reader->machines, packet.machine, packet.payload.number,
				   packet.payload.bytes))
		return is_known;
	packet.offset = offset;
	packet.sequence = sequences_enter(&reader->sequences, fields);
	if (!packet.sequence)
		return is_known;
	stack_table_learn(&reader->stacks, packet.sequence, fields);
	facts_read_packet(&reader->facts,
			  (uint32_t)message_number(fields, PACKET(trusted_packet_sequence_id)),
			  packet.payload.number, packet.payload.bytes, bytes.size);
	if (message_has(fields, PACKET(clock_snapshot)))
		sequence_add_snapshot(packet.sequence,
				      message_bytes(fields, PACKET(clock_snapshot)),
				      &reader->clocks);
	else if (packet.payload.number == PACKET(service_event))
		read_service_event(reader, &packet);
	else if (message_number(fields, PACKET(sequence_flags)) & SEQ_NEEDS_STATE &&
		 !packet.sequence->is_valid)
		sequence_skip(packet.sequence);
	else
		read_timed_packet(reader, &packet);
	return is_known;
}

/* A block is dated by its end. Its start counts, unless the file lacks the rest of that time. */
static void cover_blocks(struct reader *reader)
{
	struct clock_time from = reader->stacks.earliest_block;

	if (from.time && !reader->facts.is_piece &&
	    !reader->facts.recorder_counts[RECORDER_OVERWRITTEN] &&
	    clock_map_convert(&reader->clocks, from.clock, &from.time))
		reader->covered.first =
			MIN(reader->covered.first, MAX(from.time, reader->started_at));
}

static void settle_times(struct reader *reader)
{
	struct period *kernel = &reader->covered_by_kernel;

	if (reader->facts.keeps_old_events)
		reader->started_at = 0;
	reader->complete_from = reader->started_at;
	for (size_t i = 0; i < reader->facts.cpus.count; i++) {
		struct clock_time from = reader->facts.cpus.items[i].complete_from;

		if (from.time && clock_map_convert(&reader->clocks, from.clock, &from.time))
			reader->complete_from = MAX(reader->complete_from, from.time);
	}
	reader->covered = coverage_period(&reader->batches.coverage, false);
	*kernel = coverage_period(&reader->batches.coverage, true);
	kernel->first = MAX(kernel->first, reader->started_at);
	if (kernel->first <= kernel->last)
		period_widen(&reader->covered, *kernel);
	cover_blocks(reader);
	if (reader->covered.first > reader->covered.last)
		reader->covered = (struct period){ reader->started_at, reader->started_at };
}

static void warn_of(struct reader *reader, const char *what, uint64_t count)
{
	if (count)
		notes_add(&reader->diagnostics.warnings, NOTE_SHORTFALL, "%s: %s", what,
			  units_count(count).text);
}

uint64_t reader_count_damage(const struct reader *reader)
{
	return reader->totals.damaged_packets + reader->batches.damaged;
}

void reader_warn_of_omissions(struct reader *reader)
{
	warn_of(reader, "damaged packets left out", reader_count_damage(reader));
	warn_of(reader, "packets skipped because the state that they build on was lost",
		reader->sequences.skipped);
	warn_of(reader, "samples whose call stacks the trace lacks", reader->stacks.undefined);
	warn_of(reader, "packets of other machines left out", reader->machines.foreign_packets);
	warn_of(reader, "batches of events left out because no snapshot has their clock",
		reader->batches.unplaced);
}

struct reader *reader_open(int fd, const struct reader_options *options, struct error *err)
{
	struct reader *reader = calloc(1, sizeof(*reader));
	const char *machine = options->machine;

	if (!reader) {
		error_no_memory(err);
		return NULL;
	}
	reader->diagnostics.warnings = NOTES_INIT;
	reader->extracted_fd = archive_extract_machine(fd, &machine, &reader->diagnostics);
	if (reader->extracted_fd >= 0)
		fd = reader->extracted_fd;
	name_pool_init(&reader->names, &reader->diagnostics);
	clock_map_init(&reader->clocks, &reader->diagnostics);
	event_types_init(&reader->types, &reader->names);
	batches_init(&reader->batches, fd, &reader->clocks, &reader->types);
	sequences_init(&reader->sequences, &reader->names);
	tracks_init(&reader->tracks, &reader->names);
	path_table_init(&reader->paths, &reader->names);
	translations_init(&reader->translations, &reader->names);
	stack_table_init(&reader->stacks, &reader->batches, &reader->names);
	facts_init(&reader->facts, &reader->names);
	reader->sequences.wants_details = options->wants_details;
	reader->diagnostics.progress.show = options->show_progress;
	reader->symbol_allowance = 16 * MIB;
	track_events_init(&reader->track_events, &reader->batches, &reader->tracks);

	machine_choice_init(&reader->machines, machine, fd, &reader->names);
	reader->totals = input_read_packets(fd, read_packet, reader, &reader->diagnostics);
	sequences_clear(&reader->sequences);
	machine_choice_finish(&reader->machines);
	facts_finish(&reader->facts);
	clock_map_finish(&reader->clocks);
	batches_finish(&reader->batches);
	settle_times(reader);
	if (!reader->diagnostics.failure.code)
		return reader;
	*err = reader->diagnostics.failure;
	reader_free(reader);
	return NULL;
}

void reader_free(struct reader *reader)
{
	if (!reader)
		return;
	translations_clear(&reader->translations);
	free(reader->joined.items);
	fd_cleanup(&reader->extracted_fd);
	machine_choice_clear(&reader->machines);
	facts_clear(&reader->facts);
	stack_table_clear(&reader->stacks);
	path_table_clear(&reader->paths);
	tracks_clear(&reader->tracks);
	batches_clear(&reader->batches);
	event_types_clear(&reader->types);
	clock_map_clear(&reader->clocks);
	name_pool_clear(&reader->names);
	notes_clear(&reader->diagnostics.warnings);
	free(reader);
}
