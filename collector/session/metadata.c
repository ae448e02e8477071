#include "collector/session/metadata.h"

#include <stdlib.h>
#include <sys/random.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/version.h"
#include "collector/session/loss_report.h"
#include "protos/numbers.h"
#include "trace/attribute.h"

#define MOST_TRIGGERS_KEPT 256

void metadata_init(struct metadata *metadata, const struct session_env *env,
		   struct sources *sources)
{
	const TraceConfig__BuiltinDataSource *switches = env->plan->config->builtin_data_sources;

	*metadata = (struct metadata){ .env = env, .sources = sources };
	if (switches)
		metadata->switches = *switches;
	metadata->clocks.primary = metadata->switches.primary_trace_clock;
}

void metadata_release(struct metadata *metadata)
{
	free(metadata->triggers.items);
}

void metadata_add_trigger(struct metadata *metadata, const struct fired_trigger *fired)
{
	struct listed_trigger listed = { *fired, .awaits_file = metadata->started_ns != 0 };

	if (metadata->triggers.count == MOST_TRIGGERS_KEPT)
		memmove(metadata->triggers.items, metadata->triggers.items + 1,
			--metadata->triggers.count * sizeof(listed));
	if (!ARRAY_PUSH(&metadata->triggers, listed))
		notes_add(metadata->env->notes, NOTE_WARNING,
			  "out of memory: trigger '%s' is not in the trace", fired->name);
}

static struct sequence *service(const struct metadata *metadata)
{
	return writer_service_sequence(metadata->env->writer);
}

static void write_uuid(const struct metadata *metadata, const struct file_state *file)
{
	const TraceConfig *config = metadata->env->plan->config;
	/* The times stand if the kernel has no randomness yet, early in a boot. */
	uint64_t halves[2] = { clock_ns(CLOCK_REALTIME), clock_boot_ns() };
	TraceUuid uuid = TRACE_UUID__INIT;
	TracePacket packet = TRACE_PACKET__INIT;

	if (getrandom(halves, sizeof(halves), GRND_NONBLOCK) > 0) {
		halves[0] = (halves[0] & ~UINT64_C(0xf000)) | 0x4000; /* version 4 */
		halves[1] = halves[1] >> 2 | UINT64_C(1) << 63;
	}
	bool is_given = file->is_main && (config->trace_uuid_msb || config->trace_uuid_lsb);
	PROTO_SET(&uuid, msb, is_given ? config->trace_uuid_msb : (int64_t)halves[0]);
	PROTO_SET(&uuid, lsb, is_given ? config->trace_uuid_lsb : (int64_t)halves[1]);
	packet.trace_uuid = &uuid;
	sequence_write(service(metadata), &packet);
}

static void write_system_info(const struct metadata *metadata)
{
	struct utsname system = { 0 };
	struct sysinfo memory = { 0 };
	struct tm local = { 0 };
	Utsname utsname = UTSNAME__INIT;
	SystemInfo info = SYSTEM_INFO__INIT;
	TracePacket packet = TRACE_PACKET__INIT;

	uname(&system);
	sysinfo(&memory);
	localtime_r(&(time_t){ time(NULL) }, &local);
	utsname.sysname = system.sysname;
	utsname.version = system.version;
	utsname.release = system.release;
	utsname.machine = system.machine;
	info.utsname = &utsname;
	info.tracing_service_version = "tracetap " TRACETAP_VERSION;
	info.machine_name = getenv("PERFETTO_MACHINE_NAME");
	PROTO_SET(&info, page_size, sysconf(_SC_PAGESIZE));
	PROTO_SET(&info, num_cpus, sysconf(_SC_NPROCESSORS_CONF));
	PROTO_SET(&info, timezone_off_mins, local.tm_gmtoff / 60);
	PROTO_SET(&info, system_ram_bytes, (uint64_t)memory.totalram * memory.mem_unit);
	packet.system_info = &info;
	sequence_write(service(metadata), &packet);
}

static void clear_own_fields(FtraceConfig *config)
{
	const ProtobufCMessageDescriptor *type = config->base.descriptor;

	for (const ProtobufCFieldDescriptor *field = type->fields;
	     field < type->fields + type->n_fields; field++) {
		char *base = (char *)config;

		if (field->id < FIELD_FtraceConfig_lazy)
			continue;
		if (field->label == PROTOBUF_C_LABEL_REPEATED)
			memset(base + field->quantifier_offset, 0, sizeof(size_t));
		else if (field->type == PROTOBUF_C_TYPE_STRING)
			*(const char **)(base + field->offset) = NULL;
		else
			memset(base + field->quantifier_offset, 0, sizeof(protobuf_c_boolean));
	}
}

/* Perfetto's FtraceConfig has no room for extensions, so a strict reader would refuse ours. */
static void write_without_own_fields(const struct metadata *metadata, const TracePacket *packet)
{
	size_t count = packet->trace_config->n_data_sources;
	TraceConfig__DataSource **blocks = packet->trace_config->data_sources;
	AUTO_FREE FtraceConfig *whole = calloc(count + 1, sizeof(*whole));

	for (size_t i = 0; whole && i < count; i++) {
		if (blocks[i]->config && blocks[i]->config->ftrace_config) {
			whole[i] = *blocks[i]->config->ftrace_config;
			clear_own_fields(blocks[i]->config->ftrace_config);
		}
	}
	sequence_write(service(metadata), packet);
	for (size_t i = 0; whole && i < count; i++)
		if (blocks[i]->config && blocks[i]->config->ftrace_config)
			*blocks[i]->config->ftrace_config = whole[i];
}

static void write_config(const struct metadata *metadata)
{
	TracePacket packet = TRACE_PACKET__INIT;

	if (metadata->switches.disable_trace_config)
		packet.trace_attributes = metadata->env->plan->config->trace_attributes;
	else
		packet.trace_config = (TraceConfig *)metadata->env->plan->config;
	if (packet.trace_config)
		write_without_own_fields(metadata, &packet);
	else if (packet.trace_attributes)
		sequence_write(service(metadata), &packet);
}

/* Which processes the recording is about. */
static void write_subjects(const struct metadata *metadata)
{
	const struct source_options *options = &metadata->sources->options;
	AUTO_FREE char *list = options->pid_count ? malloc(options->pid_count * 12) : NULL;
	char *end = list;

	if (options->command_pid)
		attribute_write_number(service(metadata), "tracetap.command_pid",
				       options->command_pid);
	for (size_t i = 0; list && i < options->pid_count; i++)
		end += snprintf(end, 12, "%s%d", i ? "," : "", options->pids[i]);
	if (list)
		attribute_write_text(service(metadata), "tracetap.traced_pids", list);
	if (options->track_event_is_optional)
		attribute_write_text(service(metadata), "tracetap.track_event_is_optional", "1");
	if (options->cgroup)
		attribute_write_text(service(metadata), "tracetap.traced_cgroup", options->cgroup);
}

static void write_service_event(const struct metadata *metadata, TracingServiceEvent *event,
				uint64_t time_ns)
{
	TracePacket packet = TRACE_PACKET__INIT;

	if (!time_ns || metadata->switches.disable_service_events)
		return;
	clock_log_stamp(&metadata->clocks, &packet, time_ns);
	packet.service_event = event;
	sequence_write(service(metadata), &packet);
}

/*
 * all_data_sources_flushed and read_tracing_buffers_completed are left out on purpose: they let the
 * importer discard late events, and names come at the end of a file.
 */
#define WRITE_SERVICE_EVENT(metadata, field, time_ns)                     \
	do {                                                              \
		TracingServiceEvent event_ = TRACING_SERVICE_EVENT__INIT; \
		PROTO_SET(&event_, field, true);                          \
		write_service_event(metadata, &event_, time_ns);          \
	} while (0)

static SlowSubject describe_subject(const struct fired_trigger *fired)
{
	const struct slow_subject *subject = &fired->subject;
	SlowSubject slow = SLOW_SUBJECT__INIT;

	PROTO_SET(&slow, kind, subject->kind);
	PROTO_SET(&slow, name,
		  ((ProtobufCBinaryData){ strlen(subject->name), (uint8_t *)subject->name }));
	PROTO_SET(&slow, pid, subject->pid);
	PROTO_SET(&slow, tid, subject->tid);
	PROTO_SET(&slow, began_ns_before, fired->time_ns - MIN(fired->time_ns, subject->start_ns));
	PROTO_SET(&slow, duration_ns, subject->duration_ns);
	PROTO_SET(&slow, unfinished, subject->is_unfinished);
	return slow;
}

static void write_triggers(const struct metadata *metadata, uint64_t from_ns)
{
	for (size_t i = 0; i < metadata->triggers.count; i++) {
		struct listed_trigger *listed = &metadata->triggers.items[i];
		struct fired_trigger *fired = &listed->fired;
		Trigger trigger = TRIGGER__INIT;
		SlowSubject slow = describe_subject(fired);
		TracePacket packet = TRACE_PACKET__INIT;

		if (fired->time_ns < from_ns && !listed->awaits_file)
			continue;
		listed->awaits_file = false;
		trigger.trigger_name = fired->name;
		trigger.producer_name = fired->producer_name;
		PROTO_SET(&trigger, trusted_producer_uid, fired->uid);
		PROTO_SET(&trigger, stop_delay_ms, fired->stop_delay_ms);
		clock_log_stamp(&metadata->clocks, &packet, fired->time_ns);
		packet.trigger = &trigger;
		packet.slow_subject = slow.kind ? &slow : NULL;
		sequence_write(service(metadata), &packet);
	}
}

static void write_clocks(const struct metadata *metadata, struct file_state *file)
{
	if (!metadata->switches.disable_clock_snapshotting)
		clock_log_write(&metadata->clocks, file->clocks_written, service(metadata));
	file->clocks_written = metadata->clocks.count;
}

static int end_capture(const struct metadata *metadata, slice_list *slices, struct error *err)
{
	return writer_capture_end(metadata->env->writer, slices) ? 0 : error_no_memory(err);
}

int metadata_head(struct metadata *metadata, struct file_state *file, slice_list *slices,
		  struct error *err)
{
	file->extent.file = writer_begin_file(metadata->env->writer);
	writer_capture_begin(metadata->env->writer);
	write_clocks(metadata, file);
	write_config(metadata);
	write_uuid(metadata, file);
	attribute_write_number(service(metadata), "tracetap.begin", 1);
	write_subjects(metadata);
	if (!metadata->switches.disable_system_info)
		write_system_info(metadata);
	WRITE_SERVICE_EVENT(metadata, tracing_started, metadata->started_ns);
	WRITE_SERVICE_EVENT(metadata, all_data_sources_started, metadata->all_started_ns);
	sources_introduce(metadata->sources);
	return end_capture(metadata, slices, err);
}

int metadata_new_clocks(struct metadata *metadata, struct file_state *file, slice_list *slices,
			struct error *err)
{
	writer_capture_begin(metadata->env->writer);
	write_clocks(metadata, file);
	return end_capture(metadata, slices, err);
}

int metadata_names(struct metadata *metadata, const struct extent *extent, slice_list *slices,
		   struct error *err)
{
	struct extent so_far = *extent;

	so_far.is_unfinished = true;
	writer_capture_begin(metadata->env->writer);
	sources_describe(metadata->sources, &so_far);
	return end_capture(metadata, slices, err);
}

int metadata_tail(struct metadata *metadata, struct file_state *file, slice_list *slices,
		  struct error *err)
{
	/* What matters most comes first, for a size limit may cut the rest. */
	writer_capture_begin(metadata->env->writer);
	loss_report_write_stats(metadata->env, &metadata->sources->flush_stats);
	loss_report_write(metadata->env);
	WRITE_SERVICE_EVENT(metadata, tracing_disabled, metadata->disabled_ns);
	clock_log_sample(&metadata->clocks, false);
	write_clocks(metadata, file);
	write_triggers(metadata, file->has_start ? 0 : file->extent.from_ns);
	sources_describe(metadata->sources, &file->extent);
	if (end_capture(metadata, slices, err) < 0)
		return -err->code;
	if (file->extent.has_names && metadata->env->plan->streams &&
	    !buffer_share(writer_names(metadata->env->writer), slices))
		return error_no_memory(err);
	/* By this, readers tell a finished file from one that was cut between two packets. */
	writer_capture_begin(metadata->env->writer);
	attribute_write_number(service(metadata), "tracetap.end", 1);
	return end_capture(metadata, slices, err);
}

bool metadata_of_now(struct metadata *metadata, slice_list *slices)
{
	struct writer *writer = metadata->env->writer;
	struct file_state file = { .extent = { .file = writer_begin_file(writer),
					       .is_unfinished = true,
					       .from_ns = writer_horizon(writer) } };

	clock_log_sample(&metadata->clocks, !metadata->clocks.count);
	writer_capture_begin(writer);
	write_clocks(metadata, &file);
	write_subjects(metadata);
	write_system_info(metadata);
	if (metadata->all_started_ns)
		sources_describe(metadata->sources, &file.extent);
	return writer_capture_end(writer, slices);
}

int metadata_stats(struct metadata *metadata, slice_list *slices, struct error *err)
{
	writer_capture_begin(metadata->env->writer);
	loss_report_write_stats(metadata->env, &metadata->sources->flush_stats);
	return end_capture(metadata, slices, err);
}

int metadata_buffers(struct metadata *metadata, struct file_state *file, slice_list *slices,
		     struct error *err)
{
	struct writer *writer = metadata->env->writer;

	file->extent = (struct extent){ .has_names = writer_keeps_names(writer),
					.from_ns = writer_horizon(writer) };
	file->has_start = !file->extent.from_ns;
	if (metadata_head(metadata, file, slices, err) < 0)
		return -err->code;
	if (!writer_share(writer, file->extent.file, slices))
		return error_no_memory(err);
	return metadata_tail(metadata, file, slices, err);
}

struct output_options metadata_output_options(const struct metadata *metadata)
{
	const struct plan *plan = metadata->env->plan;

	return (struct output_options){
		.compression = plan->compression,
		.daily_budget = plan->daily_budget,
	};
}
