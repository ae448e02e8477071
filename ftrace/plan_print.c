/* The plan as `tracetap check` prints it. */
#include "base/text.h"
#include "base/units.h"
#include "ftrace/plan.h"

static void print_event(const struct planned_event *event, FILE *out)
{
	fprintf(out, "  event %s", plan_key(event));
	if (event->filter) {
		fputs(" if ", out);
		text_print_escaped(out, span_of_text(event->filter));
	}
	if (event->instance && event->instance[0])
		fprintf(out, " in instance %s", event->instance);
	if (!event->is_asked_for)
		fputs(event->role == EVENT_OBSERVED ? " (read to name processes, not written)"
						    : " (added to name processes)",
		      out);
	fputc('\n', out);
}

static void print_names(const char *title, const struct name_set *names, FILE *out)
{
	if (!name_set_count(names))
		return;
	fprintf(out, "  %s", title);
	NAME_SET_FOR_EACH(name, names) {
		fputc(' ', out);
		text_print_escaped(out, span_of_text(name));
	}
	fputc('\n', out);
}

void ftrace_plan_print(const struct ftrace_plan *plan, FILE *out)
{
	MAP_FOR_EACH(struct planned_event, event, &plan->events)
		print_event(event, out);
	MAP_FOR_EACH(struct planned_kprobe, kprobe, &plan->kprobes)
		fprintf(out, "  kprobe on %s%s%s of %s\n", kprobe->on_entry ? "entry" : "",
			kprobe->on_entry && kprobe->on_return ? " and " : "",
			kprobe->on_return ? "return" : "", plan_key(kprobe));
	if (plan->function_graph)
		fputs("  function graph, in the top-level buffer\n", out);
	print_names("only the functions", &plan->function_filters, out);
	print_names("only calls made under", &plan->function_roots, out);
	if (plan->markers)
		fprintf(out, "  markers written to trace_marker%s\n",
			plan->print_filter ? " that pass print_filter" : "");
	if (plan->atrace_program) {
		print_names("Android's atrace, for the categories", &plan->atrace_categories, out);
		print_names("Android's atrace, for the apps", &plan->atrace_apps, out);
	}
	MAP_FOR_EACH(struct planned_trigger, trigger, &plan->triggers) {
		fputs("  trigger on ", out);
		text_print_escaped(out, span_of_text(trigger->name));
		fputc('\n', out);
	}
	if (plan->persistent_instance) {
		fputs("  a copy that survives a reset, in the instance ", out);
		text_print_escaped(out, span_of_text(plan->persistent_instance));
		fputc('\n', out);
	}
	if (plan->lazy)
		fputs("  events stay in the kernel until a snapshot or the stop\n", out);
	MAP_FOR_EACH(struct planned_event, event, &plan->live_events)
		fprintf(out, "  event %s (read as it comes, not written)\n", plan_key(event));
	if (plan->tids.count)
		fprintf(out, "  only the events of tids_to_trace (%zu)\n", plan->tids.count);
	if (plan->has_cpumask)
		fputs("  only the CPUs of tracing_cpumask\n", out);
	if (plan->preserve)
		fputs("  what the kernel's buffer already holds, with its size and clock\n", out);
	else
		fprintf(out, "  kernel buffer of %s for each CPU, %s clock\n",
			units_size((uint64_t)plan->buffer_size_kb * KIB).text,
			plan->raw_clock ? "mono_raw" : "boot");
}
