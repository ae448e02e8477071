#include "report/diff/run.h"

#include "report/explain/explanation.h"

bool compared_run_start(struct compared_run *run, struct reader *reader, const char *name,
			const struct report_options *options)
{
	*run = (struct compared_run){ name, reader, *options, options->focus };
	run->whole = summary_new(reader, &run->whole_focus, 1);
	run->whole_figures = run->whole ? summary_json(run->whole, 0) : NULL;
	if (!run->whole_figures)
		return false;

	const struct focus *focus = summary_focus(run->whole);
	const json_t *processes = json_object_get(run->whole_figures, "processes");
	run->length_ns = (double)MAX(focus->period.last - focus->period.first, 1);
	for (size_t i = 0;
	     i < json_array_size(processes) && reader->facts.command_pid && !run->command; i++)
		if (member_integer(json_array_get(processes, i), "pid") ==
		    reader->facts.command_pid)
			run->command = json_array_get(processes, i);
	return true;
}

bool compared_run_is_job(const struct compared_run *run)
{
	struct span program = name_without_folder(member_span(run->command, "name"));
	const struct focus_options *focus = &run->options.focus;
	uint64_t limit_ns = run->reader->facts.duration_ns;

	return run->command && !focus->from.is_set && !focus->to.is_set &&
	       !span_is(program, "sleep") && !span_is(program, "timeout") &&
	       !run->reader->facts.recorder_counts[RECORDER_OVERWRITTEN] &&
	       (!limit_ns || run->length_ns < 0.95 * (double)limit_ns);
}

bool compared_run_finish(struct compared_run *run, bool is_job)
{
	run->figures = run->whole_figures;
	if (is_job) {
		run->length_ns = (double)member_integer(run->command, "lived_ns") ?: run->length_ns;
		run->options.focus.with_children = true;
		pid_set_add(&run->options.focus.pids, run->reader->facts.command_pid);
		run->own = summary_new(run->reader, &run->options.focus, 1);
		run->figures = run->own ? summary_json(run->own, 0) : NULL;
	}
	run->causes = run->figures ? explanation_totals(run->reader, &run->options) : NULL;
	return run->causes;
}

void compared_run_clear(struct compared_run *run)
{
	json_decref(run->causes);
	summary_free(run->own);
	summary_free(run->whole);
}
