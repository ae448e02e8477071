/* The rules follow the importer of Perfetto v58. */
#include "producers/validate.h"

#include "base/macros.h"
#include "producers/packet.h"

#define FIRST_SEQUENCE_CLOCK 64
#define FIRST_GLOBAL_CLOCK 128
#define LAST_CPU 4095
#define LAST_VULKAN_KIND 5 /* of a memory event's source, operation and scope alike */
#define OWN_ATTRIBUTES "tracetap."

/* From here on, numbers are left to programs' own extensions, which may be of any type. */
#define FIRST_EXTENSION 1000

/* Fields that tracetap itself never reads or writes, and so has no definition of. */
enum {
	PACKET_CHROME_EVENTS = 5,
	PACKET_ANDROID_LOG = 39,
	PACKET_CHROME_BENCHMARK_METADATA = 48,
	PACKET_CHROME_METADATA = 51,
	PACKET_GPU_COUNTER_EVENT = 52,
	PACKET_GPU_RENDER_STAGE_EVENT = 53,
	PACKET_STREAMING_PROFILE = 54,
	PACKET_GRAPHICS_FRAME_EVENT = 57,
	PACKET_MODULE_SYMBOLS = 61,
	PACKET_VULKAN_MEMORY_EVENT = 62,
	PACKET_GPU_LOG = 63,
	PACKET_DEOBFUSCATION_MAPPING = 64,
	PACKET_VULKAN_API_EVENT = 65,
	PACKET_PERF_SAMPLE = 66,
	PACKET_SMAPS = 68,
	PACKET_GPU_MEM_TOTAL_EVENT = 71,
	PACKET_EXTENSION_DESCRIPTOR = 72,
	PACKET_MEMORY_TRACKER_SNAPSHOT = 73,
	PACKET_UI_STATE = 78,
	PACKET_TRANSLATION_TABLE = 82,
	PACKET_RANGE_OF_INTEREST = 90,
	PACKET_FIRST_V8_CODE = 99,
	PACKET_LAST_V8_CODE = 103,
	PACKET_REMOTE_CLOCK_SYNC = 107,
	PACKET_CHROME_TRIGGER = 109,
	PACKET_KERNEL_TASK_STATE = 117,
	PACKET_KERNEL_CPU_FREQUENCY = 118,
	PACKET_TRACE_PROVENANCE = 124,
	PACKET_PROTOVMS = 125,
	PACKET_GPU_INFO = 128,
	PACKET_GPU_FREQUENCY = 129,
	PACKET_CONCURRENT_SESSION_EVENT = 134,
	PACKET_STACK_SAMPLE = 135,
	PACKET_LAST_KNOWN = PACKET_STACK_SAMPLE,

	INTERNED_MAPPINGS = 19,
	INTERNED_EXECUTION_CONTEXTS = 49,
	MAPPING_START = 4,
	MAPPING_END = 5,
};

static enum privilege privilege_for(uint32_t number)
{
	switch (number) {
	case FIELD_TracePacket_timestamp:
	case FIELD_TracePacket_timestamp_clock_id:
	case FIELD_TracePacket_sequence_flags:
	case FIELD_TracePacket_incremental_state_cleared:
	case FIELD_TracePacket_previous_packet_dropped:
	case FIELD_TracePacket_first_packet_on_sequence:
	case FIELD_TracePacket_interned_data:
	case FIELD_TracePacket_trace_packet_defaults:
	case FIELD_TracePacket_clock_snapshot:
	case FIELD_TracePacket_track_event:
	case FIELD_TracePacket_track_descriptor:
	case FIELD_TracePacket_process_descriptor:
	case FIELD_TracePacket_thread_descriptor:
	case FIELD_TracePacket_process_stats: /* Chromium's memory dumps have them */
	case FIELD_TracePacket_trace_attributes:
	case PACKET_CHROME_EVENTS:
	case PACKET_CHROME_BENCHMARK_METADATA:
	case PACKET_CHROME_METADATA:
	case PACKET_CHROME_TRIGGER:
	case PACKET_RANGE_OF_INTEREST:
	case PACKET_MEMORY_TRACKER_SNAPSHOT:
	case PACKET_SMAPS:
	case PACKET_ANDROID_LOG:
	case PACKET_STREAMING_PROFILE:
	case PACKET_PERF_SAMPLE:
	case PACKET_STACK_SAMPLE:
	case PACKET_GPU_COUNTER_EVENT:
	case PACKET_GPU_RENDER_STAGE_EVENT:
	case PACKET_GPU_LOG:
	case PACKET_GPU_MEM_TOTAL_EVENT:
	case PACKET_GPU_INFO:
	case PACKET_GPU_FREQUENCY:
	case PACKET_GRAPHICS_FRAME_EVENT:
	case PACKET_VULKAN_MEMORY_EVENT:
	case PACKET_VULKAN_API_EVENT:
		return PRIVILEGE_ANY;
	case PACKET_EXTENSION_DESCRIPTOR:
	case PACKET_TRANSLATION_TABLE:
	case PACKET_MODULE_SYMBOLS:
	case PACKET_DEOBFUSCATION_MAPPING:
	case PACKET_UI_STATE:
	case PACKET_FIRST_V8_CODE ... PACKET_LAST_V8_CODE:
		return PRIVILEGE_NAMED;
	case FIELD_TracePacket_ftrace_events:
	case FIELD_TracePacket_ftrace_stats:
		return PRIVILEGE_KERNEL;
	case FIELD_TracePacket_trusted_uid:
	case FIELD_TracePacket_trusted_packet_sequence_id:
	case FIELD_TracePacket_trusted_pid:
	case FIELD_TracePacket_machine_id:
	case FIELD_TracePacket_trace_config:
	case FIELD_TracePacket_trace_stats:
	case FIELD_TracePacket_trace_uuid:
	case FIELD_TracePacket_trigger:
	case FIELD_TracePacket_clone_snapshot_trigger:
	case FIELD_TracePacket_synchronization_marker:
	case FIELD_TracePacket_compressed_packets:
	case FIELD_TracePacket_zstd_compressed_packets:
	case FIELD_TracePacket_service_event:
	case PACKET_CONCURRENT_SESSION_EVENT:
	case PACKET_REMOTE_CLOCK_SYNC:
	case PACKET_TRACE_PROVENANCE:
	case PACKET_PROTOVMS:
		return PRIVILEGE_SERVICE;
	default: /* The importer skips what it does not know. */
		return number > PACKET_LAST_KNOWN ? PRIVILEGE_ANY : PRIVILEGE_SYSTEM;
	}
}

/* Numbers that the importer uses as an index, unchecked or on pain of aborting. */
static const struct limit {
	uint8_t path[4]; /* field numbers from the packet down, ended by 0 */
	uint16_t most;
} limits[] = {
	{ { PACKET_VULKAN_MEMORY_EVENT, 1 }, LAST_VULKAN_KIND },
	{ { PACKET_VULKAN_MEMORY_EVENT, 2 }, LAST_VULKAN_KIND },
	{ { PACKET_VULKAN_MEMORY_EVENT, 8 }, LAST_VULKAN_KIND },
	{ { PACKET_PERF_SAMPLE, 1 }, LAST_CPU },
	{ { PACKET_KERNEL_TASK_STATE, 1 }, LAST_CPU },
	{ { PACKET_KERNEL_CPU_FREQUENCY, 1 }, LAST_CPU },
	{ { PACKET_STACK_SAMPLE, 3, 2 }, LAST_CPU },
	{ { FIELD_TracePacket_interned_data, INTERNED_EXECUTION_CONTEXTS, 2 }, LAST_CPU },
};

/* NOLINTNEXTLINE(misc-no-recursion): only as deep as the path */
static bool is_within(const struct wire_field *field, const uint8_t *path, uint64_t most)
{
	struct wire_field inner;

	if (field->number != path[0])
		return true;
	if (!path[1]) /* the importer would take the address of bytes for their value */
		return field->type != WIRE_BYTES && field->value <= most;
	WIRE_FOR_EACH(inner, field->bytes)
		if (!is_within(&inner, path + 1, most))
			return false;
	return true;
}

static bool is_within_limits(const struct wire_field *field)
{
	for (size_t i = 0; i < ARRAY_SIZE(limits); i++)
		if (!is_within(field, limits[i].path, limits[i].most))
			return false;
	return true;
}

static enum packet_verdict validate_mappings(struct span interned_data)
{
	struct wire_field entry;

	WIRE_FOR_EACH(entry, interned_data) {
		if (entry.number != INTERNED_MAPPINGS)
			continue;

		struct wire_field start = wire_find(entry.bytes, MAPPING_START);
		struct wire_field end = wire_find(entry.bytes, MAPPING_END);
		if (!bytes_are_message(entry.bytes) || start.type == WIRE_BYTES ||
		    end.type == WIRE_BYTES || start.value > end.value)
			return VERDICT_MALFORMED;
	}
	return VERDICT_FINE;
}

static bool is_plain_reading(struct span clock)
{
	struct wire_field field;

	WIRE_FOR_EACH(field, clock)
		if (field.type == WIRE_BYTES)
			return false;
	return bytes_are_message(clock);
}

/*
 * A snapshot may tie a producer's own clocks to one of the machine's. Tying two of those would move
 * everyone's times. And once one seems to run backwards, the importer converts no time from it,
 * unless it is the trace's own.
 */
static enum packet_verdict validate_snapshot(struct validator *validator, struct span snapshot,
					     enum privilege privilege)
{
	unsigned builtin_count = 0;
	bool has_sequence_clock = false;
	struct wire_field clock;
	uint32_t builtin = 0;
	int64_t reading = 0;

	WIRE_FOR_EACH(clock, snapshot) {
		if (clock.number == FIELD_ClockSnapshot_primary_trace_clock &&
		    (clock.value || clock.type == WIRE_BYTES))
			return VERDICT_FORBIDDEN;
		if (clock.number != FIELD_ClockSnapshot_clocks)
			continue;
		if (!is_plain_reading(clock.bytes))
			return VERDICT_MALFORMED;

		uint32_t id = wire_find(clock.bytes, FIELD_ClockSnapshot_Clock_clock_id).value;
		has_sequence_clock |= id >= FIRST_SEQUENCE_CLOCK && id < FIRST_GLOBAL_CLOCK;
		if (id >= VALIDATOR_BUILTIN_CLOCKS)
			continue;
		if (wire_find(clock.bytes, FIELD_ClockSnapshot_Clock_is_incremental).value ||
		    wire_find(clock.bytes, FIELD_ClockSnapshot_Clock_unit_multiplier_ns).value > 1)
			return VERDICT_MALFORMED;
		builtin_count++;
		builtin = id;
		reading =
			(int64_t)wire_find(clock.bytes, FIELD_ClockSnapshot_Clock_timestamp).value;
	}
	if (!builtin_count ||
	    (builtin_count == 1 && builtin == ENUM_BuiltinClock_BUILTIN_CLOCK_BOOTTIME))
		return VERDICT_FINE;
	/* Without a clock of the sequence, its order among others' snapshots would matter. */
	if (builtin_count > 1 || !has_sequence_clock)
		return privilege >= PRIVILEGE_NAMED ? VERDICT_FINE : VERDICT_NOT_CHOSEN;
	if (reading < validator->clock_readings[builtin])
		return VERDICT_MALFORMED;
	validator->clock_readings[builtin] = reading;
	return VERDICT_FINE;
}

/* Track 0 is where everyone's global events go. */
static enum packet_verdict validate_track(struct span track)
{
	struct wire_field uuid = wire_find(track, FIELD_TrackDescriptor_uuid);

	if (uuid.number && !uuid.value &&
	    (wire_find(track, FIELD_TrackDescriptor_process).number ||
	     wire_find(track, FIELD_TrackDescriptor_thread).number ||
	     wire_find(track, FIELD_TrackDescriptor_counter).number))
		return VERDICT_FORBIDDEN;
	return VERDICT_FINE;
}

static enum packet_verdict validate_attributes(struct span attributes)
{
	struct wire_field attribute;

	WIRE_FOR_EACH(attribute, attributes)
		if (span_starts_with(
			    wire_find(attribute.bytes, FIELD_TraceAttributes_Attribute_key).bytes,
			    OWN_ATTRIBUTES))
			return VERDICT_FORBIDDEN;
	return VERDICT_FINE;
}

static enum packet_verdict validate_field(struct validator *validator,
					  const struct wire_field *field, enum privilege privilege)
{
	enum privilege needed = privilege_for(field->number);

	if (needed > privilege)
		return needed > PRIVILEGE_SYSTEM ? VERDICT_FORBIDDEN : VERDICT_NOT_CHOSEN;
	if (field->number == FIELD_TracePacket_track_event || field->number >= FIRST_EXTENSION)
		return VERDICT_FINE;
	if (!bytes_are_message(field->bytes) || !is_within_limits(field))
		return VERDICT_MALFORMED;
	switch (field->number) {
	case FIELD_TracePacket_clock_snapshot:
		return validate_snapshot(validator, field->bytes, privilege);
	case FIELD_TracePacket_interned_data:
		return validate_mappings(field->bytes);
	case FIELD_TracePacket_track_descriptor:
		return validate_track(field->bytes);
	case FIELD_TracePacket_trace_attributes:
		return validate_attributes(field->bytes);
	case FIELD_TracePacket_ftrace_events:
	case FIELD_TracePacket_ftrace_stats:
		return field->type == WIRE_BYTES ? VERDICT_FINE : VERDICT_MALFORMED;
	default:
		return VERDICT_FINE;
	}
}

enum packet_verdict validate_packet(struct validator *validator, struct span packet,
				    enum privilege privilege)
{
	enum packet_verdict worst = VERDICT_FINE;
	struct wire_field field;

	WIRE_FOR_EACH(field, packet) {
		enum packet_verdict verdict = validate_field(validator, &field, privilege);

		worst = MAX(worst, verdict);
	}
	return worst;
}
