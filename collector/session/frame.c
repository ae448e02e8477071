#include "collector/session/frame.h"

#include <stdlib.h>
#include <sys/random.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/version.h"
#include "collector/session/accounts.h"

#define MOST_TRIGGERS_KEPT 64

void frame_init(struct frame *frame, struct sources *sources)
{
	const TraceConfig__BuiltinDataSource *switches =
		sources->plan->config->builtin_data_sources;

	*frame = (struct frame){ .sources = sources };
	if (switches)
		frame->switches = *switches;
	frame->clocks.primary = frame->switches.primary_trace_clock;
}

void frame_release(struct frame *frame)
{
	free(frame->triggers.items);
}

void frame_add_trigger(struct frame *frame, const struct trigger_request *request,
		       uint32_t stop_delay_ms)
{
	struct fired_trigger fired = { .time_ns = clock_boot_ns(),
				       .uid = request->uid,
				       .stop_delay_ms = stop_delay_ms,
				       .awaits_file = frame->started_ns != 0 };

	snprintf(fired.name, sizeof(fired.name), "%s", request->name);
	snprintf(fired.producer_name, sizeof(fired.producer_name), "%s",
		 request->producer_name ?: "tracetap");
	if (frame->triggers.count == MOST_TRIGGERS_KEPT)
		memmove(frame->triggers.items, frame->triggers.items + 1,
			--frame->triggers.count * sizeof(fired));
	if (!ARRAY_PUSH(&frame->triggers, fired))
		notes_add(frame->sources->notes, NOTE_WARNING,
			  "out of memory: trigger '%s' is not in the trace", fired.name);
}

static struct sequence *service(const struct frame *frame)
{
	return writer_service_sequence(frame->sources->writer);
}

static void write_uuid(const struct frame *frame, const struct frame_file *file)
{
	const TraceConfig *config = frame->sources->plan->config;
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
	sequence_write(service(frame), &packet);
}

static void write_system_info(const struct frame *frame)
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
	sequence_write(service(frame), &packet);
}

static void write_config(const struct frame *frame)
{
	TracePacket packet = TRACE_PACKET__INIT;

	if (frame->switches.disable_trace_config)
		packet.trace_attributes = frame->sources->plan->config->trace_attributes;
	else
		packet.trace_config = (TraceConfig *)frame->sources->plan->config;
	if (packet.trace_attributes || packet.trace_config)
		sequence_write(service(frame), &packet);
}

static void write_service_event(const struct frame *frame, TracingServiceEvent *event,
				uint64_t time_ns)
{
	TracePacket packet = TRACE_PACKET__INIT;

	if (!time_ns || frame->switches.disable_service_events)
		return;
	clock_log_stamp(&frame->clocks, &packet, time_ns);
	packet.service_event = event;
	sequence_write(service(frame), &packet);
}

/*
 * all_data_sources_flushed and read_tracing_buffers_completed are left out on purpose: they let the
 * importer discard late events, and names come at the end of a file.
 */
#define WRITE_SERVICE_EVENT(frame, field, time_ns)                        \
	do {                                                              \
		TracingServiceEvent event_ = TRACING_SERVICE_EVENT__INIT; \
		PROTO_SET(&event_, field, true);                          \
		write_service_event(frame, &event_, time_ns);             \
	} while (0)

static void write_triggers(const struct frame *frame, uint64_t from_ns)
{
	for (size_t i = 0; i < frame->triggers.count; i++) {
		struct fired_trigger *fired = &frame->triggers.items[i];
		Trigger trigger = TRIGGER__INIT;
		TracePacket packet = TRACE_PACKET__INIT;

		if (fired->time_ns < from_ns && !fired->awaits_file)
			continue;
		fired->awaits_file = false;
		trigger.trigger_name = fired->name;
		trigger.producer_name = fired->producer_name;
		PROTO_SET(&trigger, trusted_producer_uid, fired->uid);
		PROTO_SET(&trigger, stop_delay_ms, fired->stop_delay_ms);
		clock_log_stamp(&frame->clocks, &packet, fired->time_ns);
		packet.trigger = &trigger;
		sequence_write(service(frame), &packet);
	}
}

static void write_clocks(const struct frame *frame, struct frame_file *file)
{
	if (!frame->switches.disable_clock_snapshotting)
		clock_log_write(&frame->clocks, file->clocks_written, service(frame));
	file->clocks_written = frame->clocks.count;
}

static int end_capture(const struct frame *frame, slice_list *slices, struct error *err)
{
	return writer_capture_end(frame->sources->writer, slices) ? 0 : error_no_memory(err);
}

int frame_head(struct frame *frame, struct frame_file *file, slice_list *slices, struct error *err)
{
	file->serial = writer_begin_file(frame->sources->writer);
	writer_capture_begin(frame->sources->writer);
	write_clocks(frame, file);
	write_config(frame);
	write_uuid(frame, file);
	accounts_write_subjects(&frame->sources->options, service(frame));
	if (!frame->switches.disable_system_info)
		write_system_info(frame);
	WRITE_SERVICE_EVENT(frame, tracing_started, frame->started_ns);
	WRITE_SERVICE_EVENT(frame, all_data_sources_started, frame->all_started_ns);
	sources_introduce(frame->sources);
	return end_capture(frame, slices, err);
}

int frame_new_clocks(struct frame *frame, struct frame_file *file, slice_list *slices,
		     struct error *err)
{
	writer_capture_begin(frame->sources->writer);
	write_clocks(frame, file);
	return end_capture(frame, slices, err);
}

int frame_names(struct frame *frame, const struct extent *extent, slice_list *slices,
		struct error *err)
{
	writer_capture_begin(frame->sources->writer);
	sources_describe(frame->sources, extent);
	return end_capture(frame, slices, err);
}

int frame_tail(struct frame *frame, struct frame_file *file, slice_list *slices, struct error *err)
{
	/* What matters most comes first, for a size limit may cut the rest. */
	writer_capture_begin(frame->sources->writer);
	accounts_write(frame->sources, service(frame));
	WRITE_SERVICE_EVENT(frame, tracing_disabled, frame->disabled_ns);
	clock_log_sample(&frame->clocks, false);
	write_clocks(frame, file);
	write_triggers(frame, file->extent.whole ? 0 : file->extent.from_ns);
	sources_describe(frame->sources, &file->extent);
	return end_capture(frame, slices, err);
}

int frame_buffers(struct frame *frame, struct frame_file *file, slice_list *slices,
		  struct error *err)
{
	struct writer *writer = frame->sources->writer;

	file->extent = (struct extent){ .whole = true, .from_ns = writer_horizon(writer) };
	if (frame_head(frame, file, slices, err) < 0)
		return -err->code;
	for (size_t i = 0; i < writer_buffer_count(writer); i++) {
		const struct buffer *buffer = writer_buffer(writer, i);

		file->extent.whole &= !buffer->complete_from_ns && !buffer->stats.packets_refused;
	}
	if (!writer_share(writer, file->serial, slices))
		return error_no_memory(err);
	return frame_tail(frame, file, slices, err);
}

struct output_options frame_output_options(const struct frame *frame)
{
	const struct plan *plan = frame->sources->plan;

	return (struct output_options){
		.compression = plan->compression,
		.daily_budget = plan->daily_budget,
	};
}
