#include "ftrace/tracer_records.h"

#include "base/cleanup.h"

enum record_origin {
	FROM_MARKER_FILE,
	FROM_TRACE_PRINTK, /* which writes to the top-level buffer */
	FROM_OPTION,
	FROM_TRACER,
};

static const struct tracer_record {
	const char *name;
	enum record_origin origin;
	const char *setting;
} known_records[] = {
	{ "raw_data", FROM_MARKER_FILE },
	{ "bprint", FROM_TRACE_PRINTK },
	{ "bputs", FROM_TRACE_PRINTK },
	{ "kernel_stack", FROM_OPTION, "stacktrace" },
	{ "user_stack", FROM_OPTION, "userstacktrace" },
	{ "timerlat", FROM_TRACER, "timerlat" },
	{ "osnoise", FROM_TRACER, "osnoise" },
	{ "hwlat", FROM_TRACER, "hwlat" },
};

bool tracer_record_exists(struct tracefs_instance *top, const struct event_name *event)
{
	return (strcmp(event->group, "ftrace") == 0 || strcmp(event->group, "*") == 0) &&
	       tracefs_has(top, tracefs_path("events/ftrace/%s/format", event->name).text) &&
	       !tracefs_has(top, tracefs_path("events/ftrace/%s/enable", event->name).text);
}

static bool has_tracer(struct tracefs_instance *top, const char *tracer)
{
	AUTO_FREE char *tracers = NULL;

	return tracefs_get(top, "available_tracers", &tracers) >= 0 && strstr(tracers, tracer);
}

static void plan_tracer(struct selection *selection, const char *tracer, const char *instance)
{
	struct ftrace_plan *plan = selection->plan;

	if (!has_tracer(selection->top, tracer)) {
		notes_add(selection->notes, NOTE_SHORTFALL,
			  "ftrace/%s: this kernel was built without that tracer", tracer);
	} else if (plan->tracer && strcmp(plan->tracer, tracer) != 0) {
		notes_add(selection->notes, NOTE_SHORTFALL,
			  "ftrace/%s: a recording runs one tracer, and has %s", tracer,
			  plan->tracer);
	} else {
		plan->tracer = tracer;
		plan->tracer_instance = instance;
	}
}

/* What tracefs_options says of it stands. False: out of memory. */
static bool plan_option(struct ftrace_plan *plan, const char *option)
{
	bool is_new;
	bool *is_on = map_put(&plan->options, option, strlen(option), &is_new);

	if (is_on && is_new)
		*is_on = true;
	return is_on;
}

int tracer_record_select(struct selection *selection, const FtraceConfig *config, const char *name,
			 const char *instance)
{
	struct ftrace_plan *plan = selection->plan;
	const struct tracer_record *record = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(known_records); i++)
		if (strcmp(name, known_records[i].name) == 0)
			record = &known_records[i];
	if (!record && !instance) {
		notes_add(selection->notes, NOTE_SHORTFALL,
			  "ftrace/%s comes from a tracer that tracetap does not start%s", name,
			  strstr(name, "func") ? "; enable_function_graph records calls" : "");
		return 0;
	}
	if (config->disable_generic_events) {
		notes_add(selection->notes, NOTE_WARNING,
			  "ftrace/%s has no typed form, so disable_generic_events leaves it out",
			  name);
		return 0;
	}
	if (!name_set_add(&plan->records, tracefs_path("ftrace/%s", name).text))
		return error_no_memory(selection->err);
	if (!record)
		return 0;
	plan->markers |= record->origin <= FROM_TRACE_PRINTK;
	plan->needs_top_level |= record->origin == FROM_TRACE_PRINTK;
	/* trace_printk compiles to a bputs where it has no arguments, and else to a bprint. */
	if (record->origin == FROM_TRACE_PRINTK &&
	    (!name_set_add(&plan->records, "ftrace/bprint") ||
	     !name_set_add(&plan->records, "ftrace/bputs")))
		return error_no_memory(selection->err);
	plan->symbolize |= record->origin == FROM_TRACE_PRINTK || record->origin == FROM_OPTION;
	if (record->origin == FROM_TRACER)
		plan_tracer(selection, record->setting, instance);
	/* A borrowed instance's stacks are those that its owner's triggers ask for. */
	if (record->origin == FROM_OPTION && !instance && !plan_option(plan, record->setting))
		return error_no_memory(selection->err);
	return 0;
}
