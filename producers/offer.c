#include "producers/offer.h"

#include "base/cleanup.h"
#include "base/pattern.h"
#include "base/units.h"
#include "producers/chrome.h"
#include "protos/shared_memory.h"
#include "trace/atrace.h"

#define TRACK_EVENT "track_event"
#define FTRACE "linux.ftrace"
#define STOCK_PROBES "perfetto.traced_probes"
#define STOCK_PERF "traced_perf"
#define DEFAULT_STOP_TIMEOUT_MS 5000
#define LARGEST_CONFIG (IPC_FRAME_LIMIT - KIB)

static bool is_from_system_daemon(const char *name)
{
	static const char *const prefixes[] = {
		"android.", "com.android.", "com.google.perfetto.", "linux.", "perfetto.",
		"qnx.",	    "tracetap.",
	};

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (span_starts_with(span_of_text(name), prefixes[i]))
			return true;
	return false;
}

static bool enables_atrace_tags(const DataSourceConfig *config)
{
	const FtraceConfig *ftrace = config->ftrace_config;
	struct atrace_category category;

	if (!ftrace || strcmp(config->name, FTRACE) != 0)
		return false;
	for (size_t i = 0; i < ftrace->n_atrace_categories; i++)
		if (atrace_find_category(ftrace->atrace_categories[i], &category) &&
		    category.tag_bit != ATRACE_NO_TAG)
			return true;
	return ftrace->n_atrace_apps;
}

static bool has_filter(const TraceConfig__DataSource *block)
{
	return block->n_producer_name_filter || block->n_producer_name_regex_filter;
}

static bool is_optional(const struct source_env *env, const struct source_entry *entry)
{
	return env->options->track_event_is_optional && !strcmp(entry->config->name, TRACK_EVENT);
}

static bool is_wanted(const struct source_env *env, const struct source_entry *entry)
{
	if (entry->is_built_in)
		return enables_atrace_tags(entry->config);
	return !is_from_system_daemon(entry->config->name) || has_filter(entry->block) ||
	       env->options->wait_for_producers_ms;
}

static void set_service_fields(DataSourceConfig *config, const TraceConfig *trace, unsigned buffer)
{
	config->has_target_buffer = true;
	config->target_buffer = buffer + 1;
	config->has_trace_duration_ms = true;
	config->trace_duration_ms = trace->duration_ms;
	config->has_tracing_session_id = true;
	config->tracing_session_id = getpid();
	config->has_enable_extra_guardrails = true;
	config->enable_extra_guardrails = trace->enable_extra_guardrails;
	config->has_stop_timeout_ms = true;
	config->stop_timeout_ms = trace->data_source_stop_timeout_ms ?: DEFAULT_STOP_TIMEOUT_MS;
	config->has_session_initiator = true;
	config->session_initiator =
		DATA_SOURCE_CONFIG__SESSION_INITIATOR__SESSION_INITIATOR_UNSPECIFIED;
	if (trace->prefer_suspend_clock_for_duration) {
		config->has_prefer_suspend_clock_for_duration = true;
		config->prefer_suspend_clock_for_duration = true;
	}
	config->for_testing = config->for_testing ?: config->for_testing_2018;
}

static bool has_filter_only_in_chrome_config(const DataSourceConfig *config)
{
	const TrackEventConfig *events = config->track_event_config;

	return !strcmp(config->name, TRACK_EVENT) && config->chrome_config &&
	       config->chrome_config->trace_config &&
	       !(events && (events->n_enabled_categories || events->n_disabled_categories));
}

/*
 * Perfetto's C SDK has every category off unless it is named, where the others have them on. This
 * says outright what those take an empty config to mean.
 */
static void choose_default_categories(TrackEventConfig *events)
{
	static char *all[] = { "*" };
	static char *costly[] = { "slow", "debug" };

	if (events->n_enabled_categories || events->n_disabled_categories ||
	    events->n_enabled_tags || events->n_disabled_tags)
		return;
	events->enabled_categories = all;
	events->n_enabled_categories = ARRAY_SIZE(all);
	events->disabled_tags = costly;
	events->n_disabled_tags = ARRAY_SIZE(costly);
}

static int pack_config(struct offer *offer, const struct source_env *env, struct error *err)
{
	AUTO(chrome_categories_clear) struct chrome_categories categories = { 0 };
	DataSourceConfig config = *offer->entry->config;
	TrackEventConfig events = TRACK_EVENT_CONFIG__INIT;

	config.name = (char *)offer->name;
	if (config.track_event_config)
		events = *config.track_event_config;
	set_service_fields(&config, env->trace_config, offer->entry->buffer);
	if (has_filter_only_in_chrome_config(&config)) {
		if (chrome_categories_read(&categories, config.chrome_config->trace_config, err) <
		    0)
			return error_wrap(err, "chrome_config.trace_config");
		events.enabled_categories = categories.enabled.items;
		events.n_enabled_categories = categories.enabled.count;
		events.disabled_categories = categories.disabled.items;
		events.n_disabled_categories = categories.disabled.count;
	}
	if (!strcmp(config.name, TRACK_EVENT)) {
		choose_default_categories(&events);
		config.track_event_config = &events;
	}

	size_t size = data_source_config__get_packed_size(&config);
	if (size > LARGEST_CONFIG && offer->entry->is_built_in)
		return 0;
	if (size > LARGEST_CONFIG)
		return error_say(err, EINVAL, "its config takes %s, and programs accept at most %s",
				 units_size(size).text, units_size(LARGEST_CONFIG).text);
	uint8_t *bytes = malloc(size);
	if (!bytes)
		return error_no_memory(err);
	offer->config = span_of(bytes, data_source_config__pack(&config, bytes));
	return 0;
}

static int add_offer(offer_list *offers, struct offer offer, const struct source_env *env,
		     struct error *err)
{
	if (!ARRAY_PUSH(offers, offer))
		return error_no_memory(err);

	struct offer *added = &offers->items[offers->count - 1];
	if (pack_config(added, env, err) < 0)
		return error_wrap(err, "data source %s", offer.entry->config->name);
	return 0;
}

/* Configs made for both old and new browsers name a source both ways, with the same settings. */
static bool has_block_for_chromium(const struct source_env *env, const char *name)
{
	for (size_t i = 0; i < env->entry_count; i++) {
		const DataSourceConfig *config = env->entries[i].config;

		if (!strcmp(config->name, name) &&
		    (config->chrome_config || strcmp(name, TRACK_EVENT) != 0))
			return true;
	}
	return false;
}

int offers_build(offer_list *offers, const struct source_env *env, struct error *err)
{
	for (size_t i = 0; i < env->entry_count; i++) {
		const struct source_entry *entry = &env->entries[i];
		const char *name_today = chrome_name_today(entry->config->name);
		bool is_spare = name_today && has_block_for_chromium(env, name_today);
		struct offer offer = {
			.entry = entry,
			.name = entry->config->name,
			.is_wanted = !is_spare && is_wanted(env, entry),
			.is_required = !is_spare && !entry->is_built_in && !is_optional(env, entry),
		};

		if (add_offer(offers, offer, env, err) < 0)
			return -err->code;
		offer = (struct offer){ .entry = entry,
					.name = name_today,
					.is_for_chromium = true };
		if (name_today && !is_spare && add_offer(offers, offer, env, err) < 0)
			return -err->code;
	}
	return 0;
}

void offers_clear(offer_list *offers)
{
	for (size_t i = 0; i < offers->count; i++)
		free((void *)offers->items[i].config.data);
	free(offers->items);
	*offers = (offer_list){ 0 };
}

static bool passes_filters(const struct offer *offer, const char *producer_name)
{
	const TraceConfig__DataSource *block = offer->entry->block;
	struct error err;

	for (size_t i = 0; i < block->n_producer_name_filter; i++)
		if (!strcmp(block->producer_name_filter[i], producer_name))
			return true;
	for (size_t i = 0; i < block->n_producer_name_regex_filter; i++)
		if (pattern_matches(block->producer_name_regex_filter[i], producer_name, &err) > 0)
			return true;
	return !has_filter(block);
}

bool offer_matches(const struct offer *offer, struct span source_name, const char *producer_name)
{
	if (!offer->config.size || !span_is(source_name, offer->name))
		return false;
	/* It would record everything a second time, and reset the top-level ftrace to do so. */
	if (offer->entry->is_built_in &&
	    (!strcmp(producer_name, STOCK_PROBES) || !strcmp(producer_name, STOCK_PERF)))
		return false;
	if (offer->is_for_chromium && !chrome_is_producer(producer_name))
		return false;
	return passes_filters(offer, producer_name);
}

enum privilege offer_privilege(const struct offer *offer)
{
	struct span name = span_of_text(offer->name);
	bool is_filtered = has_filter(offer->entry->block);

	if (offer->entry->is_built_in)
		return PRIVILEGE_ANY;
	/* Its producer filter passes over the built-in source. */
	if (span_is(name, FTRACE))
		return PRIVILEGE_KERNEL;
	if (is_from_system_daemon(offer->name) || (is_filtered && !span_is(name, TRACK_EVENT)))
		return PRIVILEGE_SYSTEM;
	if (is_filtered || span_starts_with(name, "org.chromium.") ||
	    span_starts_with(name, "dev.v8."))
		return PRIVILEGE_NAMED;
	return PRIVILEGE_ANY;
}

static size_t awaited_name_count(const struct offer *offer)
{
	return MIN(offer->entry->block->n_producer_name_filter, 8 * sizeof(offer->names_heard));
}

void offers_mark_supplied(offer_list *offers, const struct offer *offer, const char *producer_name)
{
	uint64_t names_heard = offer->names_heard;

	for (size_t i = 0; i < awaited_name_count(offer); i++)
		if (!strcmp(offer->entry->block->producer_name_filter[i], producer_name))
			names_heard |= UINT64_C(1) << i;
	for (struct offer *twin = offers->items; twin < offers->items + offers->count; twin++) {
		if (twin->entry != offer->entry)
			continue;
		twin->is_supplied = true;
		twin->expects_more |= chrome_is_producer(producer_name);
		twin->names_heard = names_heard;
	}
}

bool offers_are_optional(const offer_list *offers, const struct source_env *env)
{
	for (size_t i = 0; i < offers->count; i++)
		if (offers->items[i].is_wanted && !is_optional(env, offers->items[i].entry))
			return false;
	return env->options->track_event_is_optional;
}

bool offers_lack_a_supplier(const offer_list *offers)
{
	for (size_t i = 0; i < offers->count; i++) {
		const struct offer *offer = &offers->items[i];
		bool lacks_a_name = !offer->entry->is_built_in &&
				    (size_t)__builtin_popcountll(offer->names_heard) <
					    awaited_name_count(offer);

		if (offer->is_wanted &&
		    (!offer->is_supplied || offer->expects_more || lacks_a_name))
			return true;
	}
	return false;
}

static const char *why_missing(const struct offer *offer, const struct source_env *env,
			       bool has_listened)
{
	if (!offer->is_wanted)
		return "only Perfetto's own daemons or Android provide it";
	if (!has_listened)
		return "programs cannot connect";
	if (has_filter(offer->entry->block))
		return "no program that passes its producer name filter supplied it";
	if (env->options->wait_for_producers_ms)
		return "no program supplied it";
	return "no program supplied it; --wait-for-producers helps those that connect slowly";
}

void offers_note_missing(const offer_list *offers, const struct source_env *env, bool has_listened)
{
	for (size_t i = 0; i < offers->count; i++) {
		const struct offer *offer = &offers->items[i];

		if (offer->is_required && !offer->is_supplied)
			notes_add(env->notes, NOTE_SHORTFALL, "data source %s is not recorded: %s",
				  offer->name, why_missing(offer, env, has_listened));
	}
}
