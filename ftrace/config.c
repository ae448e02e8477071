#include "ftrace/config.h"

#include <ctype.h>

#include "base/cleanup.h"
#include "ftrace/buffer_size.h"
#include "ftrace/duration_plan.h"
#include "ftrace/event_filters.h"
#include "ftrace/selection.h"
#include "ftrace/stack_triggers.h"

#define MOST_NAMES 8192 /* in all the lists of all blocks; a kernel has about 3,000 events */
#define LONGEST_DRAIN_PERIOD_MS 60000

/* The least of the values that were given and are in range. */
static void merge_least(uint32_t *least, uint32_t value, uint32_t most, const char *field,
			struct notes *notes)
{
	if (value > most)
		notes_add(notes, NOTE_WARNING, "%s: %u is over %u, so the default is used", field,
			  value, most);
	else if (value && (!*least || value < *least))
		*least = value;
}

/* Words of up to eight hex digits between commas, the highest CPUs first. */
static int merge_cpumask(struct ftrace_plan *plan, const char *text, struct error *err)
{
	size_t word = 0;
	bool has_cpu = false;

	for (const char *at = text; (at = strchr(at, ',')); at++)
		word++;
	for (const char *at = text;; word--) {
		size_t digits = strspn(at, "0123456789abcdefABCDEF");

		if (!digits || digits > 8 || at[digits] != (word ? ',' : '\0') ||
		    word >= ARRAY_SIZE(plan->cpumask))
			return error_say(err, EINVAL,
					 "tracing_cpumask: '%.100s' is not a hex mask such as 'f' "
					 "or 'ff,00000000'",
					 text);
		plan->cpumask[word] |= (uint32_t)strtoul(at, NULL, 16);
		has_cpu |= plan->cpumask[word] != 0;
		at += digits + 1;
		if (!word)
			break;
	}
	plan->has_cpumask = true;
	return has_cpu ? 0 : error_say(err, EINVAL, "tracing_cpumask: '%.100s' has no CPU", text);
}

static const struct {
	const char *name;
	const char *reason;
} reserved_options[] = {
	/* Draining, the stop after a kill and other programs' markers depend on these. */
	{ "block", "tracetap sets it" },
	{ "copy_trace_marker", "tracetap sets it" },
	{ "disable_on_free", "tracetap sets it" },
	/* The kernel applies these to the events of every instance. No trace needs them. */
	{ "record-cmd", "it would change what other tracers record" },
	{ "record-tgid", "it would change what other tracers record" },
};

static int merge_option(struct ftrace_plan *plan, const FtraceConfig__TracefsOption *option,
			struct notes *notes, struct error *err)
{
	const char *name = option->name ?: "";

	if (!tracefs_is_name(name, "_-"))
		return error_say(err, EINVAL, "tracefs_options: '%.100s' is not an option's name",
				 name);
	if (option->state == FTRACE_CONFIG__TRACEFS_OPTION__STATE__STATE_UNKNOWN)
		return error_say(err, EINVAL,
				 "tracefs_options: %s needs STATE_ENABLED or STATE_DISABLED", name);
	for (size_t i = 0; i < ARRAY_SIZE(reserved_options); i++) {
		if (strcmp(name, reserved_options[i].name) != 0)
			continue;
		notes_add(notes, NOTE_WARNING, "tracefs_options: %s is ignored, since %s", name,
			  reserved_options[i].reason);
		return 0;
	}
	bool *is_on = map_put(&plan->options, name, strlen(name), NULL);
	if (!is_on)
		return error_no_memory(err);
	*is_on = option->state == FTRACE_CONFIG__TRACEFS_OPTION__STATE__STATE_ENABLED;
	return 0;
}

static int merge_kprobe(struct ftrace_plan *plan, const FtraceConfig__KprobeEvent *event,
			struct error *err)
{
	const char *function = event->probe ?: "";

	if (!tracefs_is_name(function, "_.:") || isdigit((unsigned char)function[0]))
		return error_say(err, EINVAL,
				 "kprobe_events: '%.100s' is not the name of a kernel function",
				 function);
	struct planned_kprobe *kprobe = map_put(&plan->kprobes, function, strlen(function), NULL);
	if (!kprobe)
		return error_no_memory(err);
	bool only_return =
		event->type == FTRACE_CONFIG__KPROBE_EVENT__KPROBE_TYPE__KPROBE_TYPE_KRETPROBE;
	kprobe->on_entry |= !only_return;
	kprobe->on_return |=
		only_return ||
		event->type == FTRACE_CONFIG__KPROBE_EVENT__KPROBE_TYPE__KPROBE_TYPE_BOTH;
	return 0;
}

/* In the kernel's lists a space starts another entry, and ':' a command such as traceoff. */
static int merge_functions(struct name_set *merged, char *const *patterns, size_t count,
			   const char *field, struct error *err)
{
	for (size_t i = 0; i < count; i++) {
		if (!tracefs_is_name(patterns[i], "_.*?[]-") ||
		    isdigit((unsigned char)*patterns[i]))
			return error_say(err, EINVAL,
					 "%s: '%.100s' is not a function's name or a pattern",
					 field, patterns[i]);
		if (!name_set_add(merged, patterns[i]))
			return error_no_memory(err);
	}
	return 0;
}

static int merge_function_graph(struct ftrace_plan *plan, const FtraceConfig *config,
				struct error *err)
{
	if (!config->enable_function_graph)
		return 0;
	plan->function_graph = true;
	plan->symbolize = true;
	plan->function_depth = MAX(plan->function_depth, config->function_graph_max_depth);
	if (merge_functions(&plan->function_filters, config->function_filters,
			    config->n_function_filters, "function_filters", err) < 0)
		return -err->code;
	return merge_functions(&plan->function_roots, config->function_graph_roots,
			       config->n_function_graph_roots, "function_graph_roots", err);
}

static void note_idle_fields(const FtraceConfig *config, struct notes *notes)
{
	static const char no_graph[] = "without enable_function_graph";
	bool is_idle = !config->enable_function_graph;
	const struct {
		bool is_set;
		const char *field, *reason;
	} fields[] = {
		{ config->has_ksyms_mem_policy, "ksyms_mem_policy", "here" },
		{ config->has_initialize_ksyms_synchronously_for_testing,
		  "initialize_ksyms_synchronously_for_testing", "here" },
		{ config->n_atrace_categories_prefer_sdk, "atrace_categories_prefer_sdk", "here" },
		{ config->has_debug_ftrace_abi, "debug_ftrace_abi", "here" },
		{ is_idle && config->n_function_filters, "function_filters", no_graph },
		{ is_idle && config->n_function_graph_roots, "function_graph_roots", no_graph },
		{ is_idle && config->function_graph_max_depth, "function_graph_max_depth",
		  no_graph },
	};

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (fields[i].is_set)
			notes_add(notes, NOTE_WARNING, "ftrace_config.%s has no effect %s",
				  fields[i].field, fields[i].reason);
}

static int merge_settings(struct ftrace_plan *plan, const FtraceConfig *config, struct notes *notes,
			  struct error *err)
{
	const FtraceConfig__CompactSchedConfig *compact = config->compact_sched;

	note_idle_fields(config, notes);
	merge_least(&plan->drain_period_ms, config->drain_period_ms, LONGEST_DRAIN_PERIOD_MS,
		    "drain_period_ms", notes);
	merge_least(&plan->drain_percent, config->drain_buffer_percent, 100, "drain_buffer_percent",
		    notes);
	plan->compact_sched &= !compact || !compact->has_enabled || compact->enabled;
	plan->dense_generic_events &=
		!config->has_denser_generic_event_encoding || config->denser_generic_event_encoding;
	plan->symbolize |= config->symbolize_ksyms;
	plan->throttle_rss |= config->throttle_rss_stat;
	plan->raw_clock |= config->use_monotonic_raw_clock;

	for (size_t i = 0; i < config->n_tids_to_trace; i++)
		if (!ARRAY_PUSH(&plan->tids, config->tids_to_trace[i]))
			return error_no_memory(err);
	for (size_t i = 0; i < config->n_tracefs_options; i++)
		if (merge_option(plan, config->tracefs_options[i], notes, err) < 0)
			return -err->code;
	for (size_t i = 0; i < config->n_kprobe_events; i++)
		if (merge_kprobe(plan, config->kprobe_events[i], err) < 0)
			return -err->code;
	if (config->tracing_cpumask && config->tracing_cpumask[0] &&
	    merge_cpumask(plan, config->tracing_cpumask, err) < 0)
		return -err->code;
	return merge_function_graph(plan, config, err);
}

/* One stream of markers serves all blocks, so a filter holds only if no other block objects. */
static void merge_print_filter(struct ftrace_plan *plan, const FtraceConfig *config, bool is_first,
			       struct notes *notes)
{
	if (is_first) {
		plan->print_filter = config->print_filter;
	} else if (plan->print_filter || config->print_filter) {
		plan->print_filter = NULL;
		notes_add(notes, NOTE_WARNING,
			  "print_filter has no effect when several blocks ask for markers");
	}
}

static bool has_instance_name(const FtraceConfig *config)
{
	return config->instance_name && config->instance_name[0];
}

/* 1 if the block's instance exists, 0 if not. */
static int find_named_instance(struct selection *selection, const char *name)
{
	struct name_set *instances = &selection->plan->instances;

	if (!tracefs_is_name(name, "_-.+@"))
		return error_say(selection->err, EINVAL,
				 "instance_name: '%.100s' is not the name of an instance", name);
	if (!tracefs_has(selection->top, tracefs_path("instances/%s", name).text)) {
		notes_add(selection->notes, NOTE_SHORTFALL,
			  "instance_name: there is no tracefs instance %s; create it with mkdir, "
			  "or leave the field out",
			  name);
		return 0;
	}
	if (!name_set_add(instances, name))
		return error_no_memory(selection->err);
	if (name_set_count(instances) > MOST_NAMED_INSTANCES)
		return error_say(selection->err, EINVAL,
				 "instance_name: a recording can use at most %d instances",
				 MOST_NAMED_INSTANCES);
	return 1;
}

static int merge_block(struct selection *selection, const FtraceConfig *config)
{
	struct ftrace_plan *plan = selection->plan;
	bool is_named = has_instance_name(config);
	bool had_markers = plan->markers;
	int found = is_named ? find_named_instance(selection, config->instance_name) : 1;

	if (found <= 0)
		return found;
	plan->preserve |= config->preserve_ftrace_buffer;
	plan->markers = false;
	if (merge_settings(plan, config, selection->notes, selection->err) < 0 ||
	    select_block(selection, config, is_named ? config->instance_name : plan->home) < 0)
		return -selection->err->code;
	if (config->blocked_stacks &&
	    !stack_triggers_plan(plan, selection->top,
				 is_named ? config->instance_name : plan->home))
		return error_no_memory(selection->err);
	if (plan->markers)
		merge_print_filter(plan, config, !had_markers, selection->notes);
	plan->markers |= had_markers;
	return 0;
}

static int survey_blocks(struct ftrace_plan *plan, const struct source_env *env, struct error *err)
{
	size_t name_count = 0;

	for (size_t i = 0; i < env->entry_count; i++) {
		const FtraceConfig *config = ftrace_block_config(env, i);

		name_count += config->n_ftrace_events + config->n_atrace_categories +
			      config->n_atrace_apps + config->n_syscall_events +
			      config->n_kprobe_events + config->n_function_filters +
			      config->n_function_graph_roots + config->n_tracefs_options +
			      config->n_event_filters + config->n_exclude_events;
		if (config->lazy && !plan->lazy)
			notes_add(env->notes, NOTE_WARNING,
				  "lazy has no effect on a recording that streams to its file, "
				  "which needs every event");
		if (config->persistent_instance && *config->persistent_instance)
			plan->persistent_instance = config->persistent_instance;
		if (config->preserve_ftrace_buffer && !has_instance_name(config))
			plan->home = "";
		if (env->entries[i].buffer != env->entries[0].buffer)
			notes_add(env->notes, NOTE_WARNING,
				  "the linux.ftrace blocks are merged, and all write to buffer %u",
				  env->entries[0].buffer);
	}
	if (name_count > MOST_NAMES)
		return error_say(err, E2BIG, "the config lists %zu names, and the limit is %d",
				 name_count, MOST_NAMES);
	return 0;
}

static bool has_work(const struct ftrace_plan *plan)
{
	return map_count(&plan->events) || map_count(&plan->kprobes) || plan->markers ||
	       plan->function_graph || plan->tracer || plan->preserve ||
	       name_set_count(&plan->instances);
}

static void drop_what_the_kernel_lacks(struct ftrace_plan *plan, struct tracefs_instance *top,
				       struct notes *notes)
{
	AUTO_FREE char *tracers = NULL;

	if (map_count(&plan->kprobes) && !tracefs_has(top, "kprobe_events")) {
		notes_add(notes, NOTE_SHORTFALL,
			  "kprobe_events: this kernel has no kprobes (CONFIG_KPROBE_EVENTS)");
		map_clear(&plan->kprobes, NULL);
	}
	if (plan->function_graph && (tracefs_get(top, "available_tracers", &tracers) < 0 ||
				     !strstr(tracers, "function_graph"))) {
		notes_add(notes, NOTE_SHORTFALL,
			  "enable_function_graph: this kernel has no such tracer "
			  "(CONFIG_FUNCTION_GRAPH_TRACER)");
		plan->function_graph = false;
	}
}

/* These hold for the events of all blocks. */
static int narrow_events(struct selection *selection, const struct source_env *env)
{
	struct ftrace_plan *plan = selection->plan;

	for (size_t i = 0; i < env->entry_count; i++) {
		const FtraceConfig *config = ftrace_block_config(env, i);

		if (config->markers_if_free && !plan->markers)
			plan->markers = plan->markers_are_optional = true;
		for (size_t j = 0; j < config->n_event_filters; j++)
			if (select_filter(selection, config->event_filters[j]) < 0)
				return -selection->err->code;
	}
	for (size_t i = 0; i < env->entry_count; i++) {
		const FtraceConfig *config = ftrace_block_config(env, i);

		for (size_t j = 0; j < config->n_exclude_events; j++)
			if (select_exclusion(selection, config->exclude_events[j]) < 0)
				return -selection->err->code;
	}
	return 0;
}

int ftrace_plan_build(struct ftrace_plan *plan, struct tracefs_instance *top,
		      const char *atrace_program, const struct source_env *env, struct error *err)
{
	AUTO(selection_finish) struct selection selection = { plan, top, env->notes, err };

	*plan = (struct ftrace_plan){
		.events = MAP_OF(struct planned_event),
		.live_events = MAP_OF(struct planned_event),
		.kprobes = MAP_OF(struct planned_kprobe),
		.triggers = MAP_OF(struct planned_trigger),
		.options = MAP_OF(bool),
		.atrace_program = atrace_program,
		.lazy = config_is_lazy(env->trace_config),
		.compact_sched = true,
		.dense_generic_events = true,
	};
	if (survey_blocks(plan, env, err) < 0)
		return -err->code;
	for (size_t i = 0; i < env->entry_count; i++)
		if (merge_block(&selection, ftrace_block_config(env, i)) < 0)
			return -err->code;
	if (narrow_events(&selection, env) < 0)
		return -err->code;
	for (size_t i = 0; i < env->options->trigger_on_count; i++) {
		const char *text = env->options->trigger_on[i];

		if ((duration_rule_kind(text) ? duration_plan_rule(plan, top, text, err)
					      : select_trigger(&selection, text)) < 0)
			return -err->code;
	}
	drop_what_the_kernel_lacks(plan, top, env->notes);
	plan->relays_markers = plan->persistent_instance && plan->markers &&
			       !tracefs_has(top, "options/copy_trace_marker");
	plan->reads_markers_live |= plan->relays_markers;
	buffer_size_choose(plan, env);
	if (!has_work(plan))
		return error_say(err, ENODEV,
				 name_set_count(&plan->excluded)
					 ? "no event is left after the exclusions"
					 : "it names no event that this kernel has");
	return env->options->report_task_changes ? select_task_changes(&selection) : 0;
}
