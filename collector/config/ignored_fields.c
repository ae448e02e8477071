#include "collector/config/ignored_fields.h"

#include "collector/config/source_table.h"

static void note_if(struct notes *notes, bool is_set, const char *field, const char *reason)
{
	if (is_set)
		notes_add(notes, NOTE_WARNING, "%s has no effect %s", field, reason);
}

#define NOTE_IF_SET(notes, message, field, reason) note_if(notes, (message)->field, #field, reason)

static void note_top_level(const TraceConfig *config, struct notes *notes)
{
	static const char android[] = "here: it is for Android's services";

	NOTE_IF_SET(notes, config, notify_traceur, android);
	NOTE_IF_SET(notes, config, allow_user_build_tracing, android);
	NOTE_IF_SET(notes, config, incident_report_config, android);
	NOTE_IF_SET(notes, config, android_report_config, android);
	NOTE_IF_SET(notes, config, statsd_logging, android);
	NOTE_IF_SET(notes, config, deferred_start, "here: use a START_TRACING trigger");
	NOTE_IF_SET(notes, config, priority_boost, "here: the recorder runs at nice -20");
	NOTE_IF_SET(notes, config, exclusive_prio, "here: recordings do not disturb each other");
	NOTE_IF_SET(notes, config, write_flush_mode, "here: every write follows a flush");
	NOTE_IF_SET(notes, config, trace_all_machines, "here: only this machine is recorded");
	note_if(notes, config->n_session_semaphores, "session_semaphores",
		"here: unique_session_name keeps recordings from piling up");
	if (config->trace_filter)
		notes_add(notes, NOTE_SHORTFALL,
			  "trace_filter has no effect here: nothing is redacted");
}

static void note_dependent(const TraceConfig *config, struct notes *notes)
{
	if (!config->write_into_file) {
		NOTE_IF_SET(notes, config, file_write_period_ms, "without write_into_file");
		NOTE_IF_SET(notes, config, max_file_size_bytes, "without write_into_file");
		NOTE_IF_SET(notes, config, fflush_post_write, "without write_into_file");
	}
	if (config->trigger_config && !config->trigger_config->n_triggers)
		NOTE_IF_SET(notes, config->trigger_config, trigger_timeout_ms, "without triggers");
	if (config->builtin_data_sources && config->builtin_data_sources->disable_trace_config)
		NOTE_IF_SET(notes, config, statsd_metadata, "with disable_trace_config");
	if (!config->enable_extra_guardrails)
		NOTE_IF_SET(notes, config, guardrail_overrides, "without enable_extra_guardrails");
}

static void note_buffer(const TraceConfig *config, const TraceConfig__BufferConfig *buffer,
			struct notes *notes)
{
	NOTE_IF_SET(notes, buffer, experimental_mode, "here");
	if (!config->write_into_file)
		return;
	NOTE_IF_SET(notes, buffer, transfer_on_clone, "with write_into_file");
	NOTE_IF_SET(notes, buffer, clear_before_clone, "with write_into_file");
	note_if(notes, buffer->fill_policy == TRACE_CONFIG__BUFFER_CONFIG__FILL_POLICY__DISCARD,
		"fill_policy DISCARD", "with write_into_file");
}

static void note_misplaced_settings(const DataSourceConfig *source, struct notes *notes)
{
	for (const struct source_row *row = source_table; row < source_table + source_table_size;
	     row++) {
		const char *owner = row->type->name ?: "track_event";

		if (source_row_is_configured(row, source) && strcmp(source->name, owner) != 0)
			notes_add(notes, NOTE_WARNING,
				  "%s has no effect on %s; give %s a data_sources block of its own",
				  row->settings, source->name, owner);
	}
}

static void note_built_in_block(const DataSourceConfig *source, struct notes *notes)
{
	static const char built_in[] = "on a built-in data source";

	NOTE_IF_SET(notes, source, buffer_exhausted_policy, built_in);
	NOTE_IF_SET(notes, source, priority_boost, built_in);
	NOTE_IF_SET(notes, source, interceptor_config, built_in);
	note_misplaced_settings(source, notes);
}

void ignored_fields_note(const struct plan *plan, struct notes *notes)
{
	const TraceConfig *config = plan->config;

	note_top_level(config, notes);
	note_dependent(config, notes);
	for (size_t i = 0; i < config->n_buffers; i++)
		note_buffer(config, config->buffers[i], notes);
	if (config->builtin_data_sources) {
		NOTE_IF_SET(notes, config->builtin_data_sources, enable_concurrent_session_events,
			    "here");
		NOTE_IF_SET(notes, config->builtin_data_sources, prefer_suspend_clock_for_snapshot,
			    "here");
	}
	for (size_t i = 0; i < plan->entries.count; i++) {
		NOTE_IF_SET(notes, plan->entries.items[i].config, protovm_config, "here");
		if (plan->entries.items[i].is_built_in)
			note_built_in_block(plan->entries.items[i].config, notes);
	}
}
