#include "collector/config/retired.h"

static const struct retired {
	const char *scope, *name;
	uint32_t number;
	const char *successor;
} retired[] = {
	{ "TraceConfig", "disable_clock_snapshotting", 15,
	  "builtin_data_sources.disable_clock_snapshotting" },
	{ "TraceConfig", "trace_uuid", 26, "trace_uuid_msb and trace_uuid_lsb" },
	{ "TraceConfig", "compress_from_cli", 37, "compression_type" },
	{ "TraceConfig", "no_flush_before_write_into_file", 42, "write_flush_mode" },
	{ "TraceConfig", "notes", 46, "trace_attributes" },
	{ "TraceConfig.BufferConfig", "page_size", 2 },
	{ "TraceConfig.BufferConfig", "optimize_for", 3 },
	{ "TraceConfig.BufferConfig.ExperimentalMode", "TRACE_BUFFER_V2_SHADOW_MODE", 2 },
	{ "ProcessStatsConfig", "record_thread_time_in_state", 7 },
	{ "ProcessStatsConfig", "thread_time_in_state_cache_size", 8 },
	{ "AndroidLogConfig", "poll_ms", 2 },
	{ "HeapprofdConfig", "idle_allocations", 12 },
	{ "PerfEventConfig", "tracepoint", 14, "timebase.tracepoint" },
	{ "BuiltinClock", "BUILTIN_CLOCK_PROCESS_CPUTIME", 7 },
	{ "BuiltinClock", "BUILTIN_CLOCK_THREAD_CPUTIME", 8 },
	/* These names live on under new numbers, so only binary configs meet them. */
	{ "TraceConfig", "trace_filter as field 32", 32, "field 33" },
	{ "TraceConfig.TriggerConfig", "use_clone_snapshot_if_available as field 4", 4, "field 5" },
	{ "TraceConfig.TriggerConfig.TriggerMode", "CLONE_SNAPSHOT as value 3", 3, "value 4" },
	{ "FtraceConfig", "drain_buffer_percent as field 26", 26, "field 29" },
};

static bool warn(const struct retired *entry, const char *origin, struct notes *notes)
{
	notes_add(notes, NOTE_WARNING, "%s: %s is retired and has no effect; %s%s", origin,
		  entry->name, entry->successor ? "use " : "remove it",
		  entry->successor ? entry->successor : "");
	return true;
}

bool retired_name(const char *scope, const char *name, const char *origin, struct notes *notes)
{
	for (size_t i = 0; i < ARRAY_SIZE(retired); i++)
		if (strcmp(retired[i].name, name) == 0 && strcmp(retired[i].scope, scope) == 0)
			return warn(&retired[i], origin, notes);
	return false;
}

bool retired_number(const char *scope, uint32_t number, const char *origin, struct notes *notes)
{
	for (size_t i = 0; i < ARRAY_SIZE(retired); i++)
		if (retired[i].number == number && strcmp(retired[i].scope, scope) == 0)
			return warn(&retired[i], origin, notes);
	return false;
}

const char *retired_rename(const char *scope, const char *name, const char *origin,
			   struct notes *notes)
{
	if (strcmp(name, "event_names") != 0 || strcmp(scope, "FtraceConfig") != 0)
		return name;
	notes_add(notes, NOTE_WARNING, "%s: event_names is retired, and is read as ftrace_events",
		  origin);
	return "ftrace_events";
}

const char *retired_source(const char *name, struct notes *notes)
{
	static const char *const renamed[][2] = {
		{ "com.google.perfetto.ftrace", "linux.ftrace" },
		{ "com.google.perfetto.process_stats", "linux.process_stats" },
		{ "com.google.perfetto.inode_file_map", "linux.inode_file_map" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(renamed); i++) {
		if (strcmp(name, renamed[i][0]) != 0)
			continue;
		notes_add(notes, NOTE_WARNING, "the data source %s is now called %s", name,
			  renamed[i][1]);
		return renamed[i][1];
	}
	return NULL;
}
