#include "collector/config/plan.h"

#include <stdlib.h>

#include "base/pattern.h"
#include "base/text.h"
#include "base/units.h"
#include "collector/config/ignored_fields.h"
#include "collector/config/retired.h"
#include "collector/config/source_table.h"

#define DEFAULT_WRITE_PERIOD_MS 5000
#define SHORTEST_WRITE_PERIOD_MS 100
#define DEFAULT_TIMEOUT_MS 5000
#define LARGEST_BUFFER_KB (4 * MIB - 1)
#define SMALLEST_SIZE_LIMIT (4 * KIB)
#define MOST_BLOCKS 1024
#define MOST_TRIGGERS 1024
#define GUARDRAIL_DURATION_MS (24 * 3600 * 1000)
#define GUARDRAIL_BUFFERS_KB (128 * KIB)

static const char *const own_producer_names[] = { "tracetap", "perfetto.traced_probes" };

static int find_buffer(const TraceConfig *config, const char *name)
{
	for (size_t i = 0; i < config->n_buffers; i++)
		if (config->buffers[i]->name && strcmp(config->buffers[i]->name, name) == 0)
			return (int)i;
	return -1;
}

static int check_buffers(const TraceConfig *config, struct error *err)
{
	if (config->n_buffers == 0)
		return error_say(err, EINVAL,
				 "no buffer is given; add: buffers { size_kb: 32768 }");
	if (config->n_buffers > PLAN_MOST_BUFFERS)
		return error_say(err, EINVAL, "%zu buffers are given; the limit is %d",
				 config->n_buffers, PLAN_MOST_BUFFERS);
	for (size_t i = 0; i < config->n_buffers; i++) {
		const TraceConfig__BufferConfig *buffer = config->buffers[i];

		if (buffer->size_kb == 0 || buffer->size_kb > LARGEST_BUFFER_KB)
			return error_say(err, EINVAL, "buffer %zu has size_kb %u; give 1 to %zu", i,
					 buffer->size_kb, LARGEST_BUFFER_KB);
		if (buffer->name && *buffer->name && find_buffer(config, buffer->name) != (int)i)
			return error_say(err, EINVAL, "two buffers are called '%s'", buffer->name);
	}
	return 0;
}

static int resolve_buffer(const TraceConfig *config, const DataSourceConfig *source,
			  struct error *err)
{
	const char *name = source->target_buffer_name;

	if (!name || !*name) {
		if (source->target_buffer < config->n_buffers)
			return (int)source->target_buffer;
		return error_say(err, EINVAL, "target_buffer is %u, but the buffers are 0 to %zu",
				 source->target_buffer, config->n_buffers - 1);
	}

	int index = find_buffer(config, name);
	if (index < 0)
		return error_say(err, EINVAL, "target_buffer_name: no buffer is called '%s'", name);
	/* Tools write the default of 0 whether or not it was set. */
	if (source->target_buffer && source->target_buffer != (unsigned)index)
		return error_say(err, EINVAL, "target_buffer is %u, but '%s' is buffer %d",
				 source->target_buffer, name, index);
	return index;
}

static bool lists(char *const *names, size_t count, const char *name)
{
	for (size_t i = 0; i < count; i++)
		if (strcmp(names[i], name) == 0)
			return true;
	return false;
}

/* 1 if the block's producer filters let the built-in sources in. Checks every expression. */
static int admits_us(const TraceConfig__DataSource *block, struct error *err)
{
	int admits = !block->n_producer_name_filter && !block->n_producer_name_regex_filter;

	for (size_t i = 0; i < ARRAY_SIZE(own_producer_names); i++) {
		const char *name = own_producer_names[i];

		admits |= lists(block->producer_name_filter, block->n_producer_name_filter, name);
		for (size_t j = 0; j < block->n_producer_name_regex_filter; j++) {
			int matches =
				pattern_matches(block->producer_name_regex_filter[j], name, err);

			if (matches < 0)
				return matches;
			admits |= matches;
		}
	}
	return admits;
}

static bool is_for_this_machine(const TraceConfig__DataSource *block)
{
	char *const *names = block->machine_name_filter;
	size_t count = block->n_machine_name_filter;

	return !count || lists(names, count, "host") ||
	       lists(names, count, getenv("PERFETTO_MACHINE_NAME") ?: "Linux");
}

static struct suggestion nearest_built_in(const char *name)
{
	struct suggestion nearest = { .typed = name };

	for (size_t i = 0; i < source_table_size; i++)
		if (source_table[i].type->name)
			suggestion_offer(&nearest, source_table[i].type->name);
	return nearest;
}

/* The source whose name this is but for the "linux." in front, or NULL. */
static const struct source_row *find_unprefixed(const char *name)
{
	for (size_t i = 0; i < source_table_size; i++) {
		const char *full = source_table[i].type->name ?: "";

		if (span_starts_with(span_of_text(full), "linux.") &&
		    strcasecmp(full + strlen("linux."), name) == 0)
			return &source_table[i];
	}
	return NULL;
}

static int add_entry(struct plan *plan, TraceConfig__DataSource *block, struct notes *notes,
		     struct error *err)
{
	DataSourceConfig *source = block->config;
	int buffer = resolve_buffer(plan->config, source, err);
	int admitted = buffer < 0 ? buffer : admits_us(block, err);

	if (admitted < 0)
		return error_wrap(err, "data source %s", source->name);

	const char *new_name = retired_source(source->name, notes);
	if (new_name)
		memcpy(source->name, new_name, strlen(new_name) + 1);

	struct suggestion nearest = nearest_built_in(source->name);
	bool is_known = nearest.best && strcmp(nearest.best, source->name) == 0;
	const struct source_row *unprefixed = find_unprefixed(source->name);
	const char *meant =
		nearest.best && !is_known && nearest.distance <= 2 ? nearest.best : NULL;
	if (unprefixed && source_row_is_configured(unprefixed, source))
		meant = unprefixed->type->name;
	if (meant) {
		notes_add(notes, NOTE_SHORTFALL, "there is no data source %s; did you mean %s?",
			  source->name, meant);
		plan->has_dropped_entries = true;
		return 0;
	}
	if (unprefixed)
		notes_add(notes, NOTE_WARNING,
			  "only a program can offer a data source called %s; did you mean %s?",
			  source->name, unprefixed->type->name);
	if (!is_for_this_machine(block)) {
		notes_add(notes, NOTE_SHORTFALL,
			  "%s is left out: its machine_name_filter is for another machine",
			  source->name);
		plan->has_dropped_entries = true;
		return 0;
	}

	struct source_entry entry = { block, source, buffer, is_known && admitted };
	source->has_trace_duration_ms = true;
	source->trace_duration_ms = plan->duration_ms;
	return ARRAY_PUSH(&plan->entries, entry) ? 0 : error_no_memory(err);
}

static int add_entries(struct plan *plan, struct notes *notes, struct error *err)
{
	const TraceConfig *config = plan->config;

	if (config->n_data_sources == 0)
		return error_say(err, EINVAL,
				 "no data source is given; add one such as: "
				 "data_sources { config { name: \"linux.ftrace\" ... } }");
	if (config->n_data_sources > MOST_BLOCKS)
		return error_say(err, EINVAL, "%zu data_sources blocks are given; the limit is %d",
				 config->n_data_sources, MOST_BLOCKS);
	for (size_t i = 0; i < config->n_data_sources; i++) {
		TraceConfig__DataSource *block = config->data_sources[i];

		if (!block->config || !block->config->name || !*block->config->name)
			return error_say(err, EINVAL, "data_sources block %zu has no config.name",
					 i + 1);
		if (add_entry(plan, block, notes, err) < 0)
			return -err->code;
	}
	return 0;
}

static int check_trigger(const TraceConfig__TriggerConfig *triggers, size_t index,
			 struct notes *notes, struct error *err)
{
	const TraceConfig__TriggerConfig__Trigger *trigger = triggers->triggers[index];

	if (!trigger->name || !*trigger->name)
		return error_say(err, EINVAL, "trigger %zu has no name", index + 1);
	for (size_t i = 0; i < index; i++)
		if (strcmp(triggers->triggers[i]->name, trigger->name) == 0)
			return error_say(err, EINVAL, "two triggers are called '%s'",
					 trigger->name);
	if (trigger->skip_probability > 1)
		notes_add(notes, NOTE_WARNING,
			  "trigger '%s' never fires: its skip_probability is above 1",
			  trigger->name);
	if (trigger->producer_name_regex &&
	    pattern_matches(trigger->producer_name_regex, "", err) < 0)
		return error_wrap(err, "trigger '%s'", trigger->name);
	return 0;
}

static int choose_trigger_mode(struct plan *plan, struct notes *notes, struct error *err)
{
	const TraceConfig__TriggerConfig *triggers = plan->config->trigger_config;

	if (!triggers || (!triggers->n_triggers && !triggers->trigger_mode))
		return 0;
	if (triggers->n_triggers == 0 || triggers->n_triggers > MOST_TRIGGERS)
		return error_say(err, EINVAL, "trigger_config needs 1 to %d triggers",
				 MOST_TRIGGERS);
	for (size_t i = 0; i < triggers->n_triggers; i++)
		if (check_trigger(triggers, i, notes, err) < 0)
			return -err->code;

	switch ((int)triggers->trigger_mode) {
	case TRACE_CONFIG__TRIGGER_CONFIG__TRIGGER_MODE__START_TRACING:
		plan->trigger_mode = TRIGGERS_START;
		return 0;
	case TRACE_CONFIG__TRIGGER_CONFIG__TRIGGER_MODE__STOP_TRACING:
		plan->trigger_mode = triggers->use_clone_snapshot_if_available ? TRIGGERS_SNAPSHOT
									       : TRIGGERS_STOP;
		return 0;
	case TRACE_CONFIG__TRIGGER_CONFIG__TRIGGER_MODE__CLONE_SNAPSHOT:
		plan->trigger_mode = TRIGGERS_SNAPSHOT;
		return 0;
	default:
		return error_say(
			err, EINVAL,
			"trigger_config needs a trigger_mode: START_TRACING, STOP_TRACING or "
			"CLONE_SNAPSHOT");
	}
}

static uint64_t total_buffer_size(const TraceConfig *config)
{
	uint64_t size = 0;

	for (size_t i = 0; i < config->n_buffers; i++)
		size += (uint64_t)config->buffers[i]->size_kb * KIB;
	return size;
}

static int apply_guardrails(struct plan *plan, struct error *err)
{
	const TraceConfig *config = plan->config;
	const TraceConfig__GuardrailOverrides *overrides = config->guardrail_overrides;
	uint64_t allowed_kb =
		MAX(GUARDRAIL_BUFFERS_KB, overrides ? overrides->max_tracing_buffer_size_kb : 0);
	uint32_t timeout_ms =
		config->trigger_config ? config->trigger_config->trigger_timeout_ms : 0;
	uint64_t total_kb = plan->buffers_size / KIB;

	if (total_kb > allowed_kb)
		return error_say(
			err, EINVAL,
			"the buffers total %s and the guardrails allow %s; raise "
			"guardrail_overrides.max_tracing_buffer_size_kb or pass --no-guardrails",
			units_size(total_kb * KIB).text, units_size(allowed_kb * KIB).text);
	if (MAX(config->duration_ms, timeout_ms) > GUARDRAIL_DURATION_MS)
		return error_say(err, EINVAL,
				 "the guardrails allow a duration of 24 hours; shorten it or pass "
				 "--no-guardrails");
	plan->duration_ms = plan->duration_ms ?: GUARDRAIL_DURATION_MS;
	plan->daily_budget = overrides ? overrides->max_upload_per_day_bytes : 0;
	return 0;
}

static struct compression choose_compression(const TraceConfig *config)
{
	const TraceConfig__CompressionConfig *wanted = config->compression;

	if (wanted && wanted->zstd)
		return (struct compression){ CODEC_ZSTD, wanted->zstd->level };
	if ((wanted && wanted->deflate) ||
	    config->compression_type == TRACE_CONFIG__COMPRESSION_TYPE__COMPRESSION_TYPE_DEFLATE)
		return (struct compression){ CODEC_DEFLATE, 0 };
	return (struct compression){ CODEC_NONE, 0 };
}

/* The importer warns of losses that it infers from the config, so that says what really happens. */
static void describe_streaming(TraceConfig *config, const struct plan *plan)
{
	if (config->file_write_period_ms)
		config->file_write_period_ms = plan->write_period_ms;
	/* Each write follows a flush. */
	if (!config->flush_period_ms)
		PROTO_SET(config, flush_period_ms, plan->write_period_ms);
	/* A buffer that has filled up takes data again once the file has caught up. */
	for (size_t i = 0; i < config->n_buffers; i++) {
		config->buffers[i]->has_fill_policy = false;
		config->buffers[i]->fill_policy =
			TRACE_CONFIG__BUFFER_CONFIG__FILL_POLICY__UNSPECIFIED;
	}
}

/* A period that never comes is how Perfetto's detached mode asks for a ring. */
static void recognise_detached_ring(TraceConfig *config, struct plan *plan, struct notes *notes)
{
	uint64_t period_ms = config->file_write_period_ms;

	if (!plan->streams || period_ms < PLAN_RING_PERIOD_MS ||
	    (plan->size_limit && plan->size_limit < 2 * plan->buffers_size))
		return;
	if (period_ms < (plan->duration_ms ?: 2 * GUARDRAIL_DURATION_MS))
		notes_add(notes, NOTE_WARNING,
			  "with a file_write_period_ms of an hour or more, the buffers are written "
			  "only at the stop; shorten it to keep everything");
	plan->streams = false;
	config->write_into_file = config->has_write_into_file = 0;
	config->file_write_period_ms = config->has_file_write_period_ms = 0;
	config->max_file_size_bytes = config->has_max_file_size_bytes = 0;
	config->fflush_post_write = config->has_fflush_post_write = 0;
}

static int check_size_limit(const struct plan *plan, struct error *err)
{
	if (plan->size_limit && plan->size_limit < SMALLEST_SIZE_LIMIT)
		return error_say(err, EINVAL,
				 "max_file_size_bytes (-s) is %s, too small to hold a trace; give "
				 "at least %s",
				 units_size(plan->size_limit).text,
				 units_size(SMALLEST_SIZE_LIMIT).text);
	return 0;
}

int plan_make(struct plan *plan, TraceConfig *config, bool ignore_guardrails, struct notes *notes,
	      struct error *err)
{
	*plan = (struct plan){
		.config = config,
		.duration_ms = config->duration_ms,
		.streams = config->write_into_file,
		.write_period_ms = MAX(config->file_write_period_ms ?: DEFAULT_WRITE_PERIOD_MS,
				       SHORTEST_WRITE_PERIOD_MS),
		.size_limit = config->write_into_file ? config->max_file_size_bytes : 0,
		.buffers_size = total_buffer_size(config),
		.flush_timeout_ms = config->flush_timeout_ms ?: DEFAULT_TIMEOUT_MS,
		.stop_timeout_ms = config->data_source_stop_timeout_ms ?: DEFAULT_TIMEOUT_MS,
		.compression = choose_compression(config),
	};
	bool is_guarded = config->enable_extra_guardrails && !ignore_guardrails;

	if (check_buffers(config, err) < 0 || check_size_limit(plan, err) < 0 ||
	    choose_trigger_mode(plan, notes, err) < 0 ||
	    (is_guarded && apply_guardrails(plan, err) < 0) || add_entries(plan, notes, err) < 0)
		return error_wrap(err, "config");
	recognise_detached_ring(config, plan, notes);
	ignored_fields_note(plan, notes);
	if (plan->streams)
		describe_streaming(config, plan);
	return 0;
}

void plan_release(struct plan *plan)
{
	free(plan->entries.items);
	*plan = (struct plan){ 0 };
}
