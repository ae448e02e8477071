/* The plan as `tracetap check` prints it. */
#include "base/text.h"
#include "base/units.h"
#include "ftrace/plan.h"

static void explain_event(const struct planned_event *event, FILE *out)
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

static void explain_names(const char *title, const struct names *names, FILE *out)
{
	if (!names->list.count)
		return;
	fprintf(out, "  %s", title);
	for (size_t i = 0; i < names->list.count; i++) {
		fputc(' ', out);
		text_print_escaped(out, span_of_text(names->list.items[i]));
	}
	fputc('\n', out);
}

void ftrace_plan_explain(const struct ftrace_plan *plan, FILE *out)
{
	MAP_FOR_EACH(struct planned_event, event, &plan->events)
		explain_event(event, out);
	MAP_FOR_EACH(struct planned_kprobe, kprobe, &plan->kprobes)
		fprintf(out, "  kprobe on %s%s%s of %s\n", kprobe->on_entry ? "entry" : "",
			kprobe->on_entry && kprobe->on_return ? " and " : "",
			kprobe->on_return ? "return" : "", plan_key(kprobe));
	if (plan->function_graph)
		fputs("  function graph, in the top-level buffer\n", out);
	explain_names("only the functions", &plan->function_filters, out);
	explain_names("only calls made under", &plan->function_roots, out);
	if (plan->markers)
		fprintf(out, "  markers written to trace_marker%s\n",
			plan->print_filter ? " that pass print_filter" : "");
	if (plan->atrace_program) {
		explain_names("Android's atrace, for the categories", &plan->atrace_categories,
			      out);
		explain_names("Android's atrace, for the apps", &plan->atrace_apps, out);
	}
	MAP_FOR_EACH(struct planned_tripwire, tripwire, &plan->tripwires) {
		fputs("  trigger on ", out);
		text_print_escaped(out, span_of_text(tripwire->name));
		fputc('\n', out);
	}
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
