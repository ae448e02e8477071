#include "report/diff/diff.h"

#include "report/diff/findings.h"
#include "report/html/diff_page.h"
#include "report/show/differences.h"

#define LEAST_UNITS_OF_WORK 10
#define BUSY_SHARE 0.25

struct diff {
	const struct report_options *options;
	struct compared_run runs[SIDES];
	struct measures measures;
	struct comparison comparison;
	const struct measure *unit_of_work; /* the slice that the runs are scaled by, or NULL */
	json_t *notes;
};

static const char *const side_names[SIDES] = { "good", "bad" };

static bool has_event(const struct compared_run *run, const char *name)
{
	MAP_FOR_EACH(struct event_type, type, &run->reader->types.by_key)
		if (span_is(name_span(type->name), name))
			return true;
	return false;
}

static bool has_file_events(const struct compared_run *run)
{
	return json_array_size(json_object_get(run->whole_figures, "files")) ||
	       map_find(&run->reader->facts.sources, "linux.inode_file_map",
			strlen("linux.inode_file_map"));
}

static void require_both(struct diff *diff, enum measure_kind kind, bool in_good, bool in_bad,
			 const char *what)
{
	if (in_good == in_bad)
		return;
	diff->comparison.is_comparable[kind] = false;
	if (what)
		json_list_add(&diff->notes,
			      json_sprintf("only the %s trace has %s, so they are not compared",
					   side_names[in_bad], what));
}

/* What one trace did not record has not thereby changed. */
static void choose_kinds(struct diff *diff)
{
	static const char *const recorded[MEASURE_KINDS] = { [MEASURE_SLICE] = "slices",
							     [MEASURE_FUNCTION] = "CPU samples",
							     [MEASURE_BLOCKED_FUNCTION] =
								     "stacks of blocked threads",
							     [MEASURE_SYSCALL] = "system calls" };
	const struct compared_run *good = &diff->runs[GOOD];
	const struct compared_run *bad = &diff->runs[BAD];

	for (enum measure_kind kind = 0; kind < MEASURE_KINDS; kind++) {
		const struct measured *totals = diff->measures.totals[kind];

		diff->comparison.is_comparable[kind] = true;
		if (recorded[kind])
			require_both(diff, kind, totals[GOOD].count, totals[BAD].count,
				     recorded[kind]);
	}
	require_both(diff, MEASURE_FILE, has_file_events(good), has_file_events(bad), "files");
	require_both(diff, MEASURE_SYNC, has_file_events(good), has_file_events(bad), NULL);
	require_both(diff, MEASURE_PROGRAM, has_event(good, "sched_switch"),
		     has_event(bad, "sched_switch"), "CPU times");
	require_both(diff, MEASURE_WAIT, has_event(good, "sched_waking"),
		     has_event(bad, "sched_waking"), "waits");
	if (diff->comparison.is_comparable[MEASURE_WAIT])
		require_both(diff, MEASURE_WAIT, has_event(good, "sched_blocked_reason"),
			     has_event(bad, "sched_blocked_reason"), "the causes of waits");
}

/* Commands with other arguments may have been given more to do, which their main slice counts. */
static const struct measure *find_unit_of_work(const struct diff *diff)
{
	const struct measure *largest = NULL;

	if (json_equal(json_object_get(diff->runs[GOOD].command, "cmdline"),
		       json_object_get(diff->runs[BAD].command, "cmdline")))
		return NULL;
	MAP_FOR_EACH(struct measure, slice, &diff->measures.by_name)
		if (slice->kind == MEASURE_SLICE &&
		    slice->sides[GOOD].ns > (largest ? largest->sides[GOOD].ns : 0) &&
		    MIN(slice->sides[GOOD].count, slice->sides[BAD].count) >= LEAST_UNITS_OF_WORK)
			largest = slice;
	return largest && largest->sides[GOOD].count != largest->sides[BAD].count ? largest : NULL;
}

static void choose_scale(struct diff *diff)
{
	struct comparison *comparison = &diff->comparison;

	diff->unit_of_work = comparison->is_job ? find_unit_of_work(diff) : NULL;
	if (diff->unit_of_work)
		comparison->scale = diff->unit_of_work->sides[BAD].count /
				    diff->unit_of_work->sides[GOOD].count;
	else
		comparison->scale =
			comparison->is_job ? 1
					   : diff->runs[BAD].length_ns / diff->runs[GOOD].length_ns;
	comparison->good_length_ns = comparison->scale * diff->runs[GOOD].length_ns;
	comparison->length_ns = MIN(comparison->good_length_ns, diff->runs[BAD].length_ns);
	comparison->wanted_ratio =
		diff->options->has_fail_over ? 1 + diff->options->fail_over / 100 : 0;
}

static double share_of_others(const struct compared_run *run)
{
	const json_t *tree = json_object_get(run->whole_figures, "tree");
	double others = (double)member_integer(tree, "other_cpu_ns");

	return others / MAX(others + (double)member_integer(tree, "cpu_ns") +
				    (double)member_integer(tree, "idle_ns"),
			    1);
}

/* A busy machine is the commonest reason for two runs of one thing to differ. */
static void note_other_load(struct diff *diff)
{
	double good = share_of_others(&diff->runs[GOOD]);
	double bad = share_of_others(&diff->runs[BAD]);

	if (diff->comparison.is_job && MAX(good, bad) >= BUSY_SHARE)
		json_list_add(
			&diff->notes,
			json_sprintf("other processes had %.0f%% of the CPUs in the good run and "
				     "%.0f%% in the bad, which shows in cpu_wait and in durations",
				     100 * good, 100 * bad));
}

static json_t *run_json(const struct compared_run *run)
{
	const json_t *trace = json_object_get(run->whole_figures, "trace");

	return json_pack("{so sI sO sO? sO}", "path", json_of_text(span_of_text(run->name)),
			 "duration_ns", (json_int_t)run->length_ns, "date",
			 json_object_get(trace, "date"), "command",
			 json_object_get(run->command, "cmdline"), "problems",
			 json_object_get(json_object_get(run->whole_figures, "trust"), "problems"));
}

static json_t *basis_json(const struct diff *diff)
{
	double scale = diff->comparison.scale;

	if (diff->unit_of_work)
		return json_pack(
			"{ss so}", "basis", "slice", "method",
			json_sprintf(
				"The commands and their children are compared for the same number "
				"of '%s' slices: the good trace's totals are multiplied by %.3g.",
				diff->unit_of_work->name, scale));
	if (diff->comparison.is_job)
		return json_pack(
			"{ss ss}", "basis", "command", "method",
			"The commands and their children are compared as two runs of one job.");
	return json_pack("{ss so}", "basis", "time", "method",
			 json_sprintf("All processes are compared over the same length of time: "
				      "the good trace's totals are multiplied by %.3g.",
				      scale));
}

static json_t *result_json(struct diff *diff)
{
	json_t *findings = findings_json(&diff->comparison);
	bool has_failed = false;

	for (size_t i = 0; i < json_array_size(findings) && diff->options->has_fail_over; i++)
		has_failed |= json_number_value(json_object_get(json_array_get(findings, i),
								"regression_percent")) >
			      diff->options->fail_over;
	return json_joined(
		json_joined(json_pack("{so so}", "good", run_json(&diff->runs[GOOD]), "bad",
				      run_json(&diff->runs[BAD])),
			    basis_json(diff)),
		json_pack("{so sO so sb so}", "scale", json_of_real(diff->comparison.scale),
			  "notes", diff->notes, "fail_over",
			  diff->options->has_fail_over ? json_of_real(diff->options->fail_over)
						       : json_null(),
			  "failed", has_failed, "findings", findings));
}

static bool show(struct diff *diff, json_t *result, FILE *out)
{
	const struct report_options *options = diff->options;
	const struct compared_run *runs = diff->runs;

	if (options->as_html)
		return diff_page_print(result, summary_profiles(runs[GOOD].own ?: runs[GOOD].whole),
				       summary_profiles(runs[BAD].own ?: runs[BAD].whole), out);
	if (!options->as_json) {
		differences_show(&(struct terminal){ out, options->width, options->has_colour },
				 result, options->top);
		return true;
	}
	json_list_cut(json_object_get(result, "findings"), options->top ?: SIZE_MAX);

	bool is_written = json_dumpf(result, out, JSON_OUTPUT_FLAGS | JSON_INDENT(2)) == 0;
	fputc('\n', out);
	return is_written || ferror(out);
}

/* Two traces with nothing in common would otherwise pass as unchanged. */
static bool has_common_measure(const struct diff *diff)
{
	for (enum measure_kind kind = 0; kind < MEASURE_KINDS; kind++) {
		const struct measured *totals = diff->measures.totals[kind];
		bool is_timed = kind != MEASURE_PROGRAM && kind != MEASURE_WAIT;

		if (diff->comparison.is_comparable[kind] && totals[GOOD].count &&
		    totals[BAD].count && (is_timed || has_event(&diff->runs[GOOD], "sched_switch")))
			return true;
	}
	return false;
}

static int compare(struct diff *diff, FILE *out, struct error *err)
{
	measures_gather(&diff->measures, diff->runs);
	diff->comparison.measures = &diff->measures;
	choose_kinds(diff);
	choose_scale(diff);
	note_other_load(diff);
	if (!diff->measures.has_failed && !has_common_measure(diff))
		return error_say(err, EINVAL,
				 "the traces have nothing to compare: record both with the same "
				 "events, such as with --explain");

	json_t *result = diff->measures.has_failed ? NULL : result_json(diff);
	int status = result && show(diff, result, out)
			     ? json_is_true(json_object_get(result, "failed"))
			     : error_no_memory(err);
	json_decref(result);
	return status;
}

static int read_runs(struct diff *diff, struct reader *readers[SIDES], const char *names[SIDES],
		     struct error *err)
{
	struct compared_run *runs = diff->runs;

	if (compared_run_start(&runs[GOOD], readers[GOOD], names[GOOD], diff->options) &&
	    compared_run_start(&runs[BAD], readers[BAD], names[BAD], diff->options)) {
		bool is_job = !diff->options->by_time && compared_run_is_job(&runs[GOOD]) &&
			      compared_run_is_job(&runs[BAD]);

		diff->comparison.is_job = is_job;
		if (compared_run_finish(&runs[GOOD], is_job) &&
		    compared_run_finish(&runs[BAD], is_job))
			return 0;
	}

	enum run_side failed = readers[GOOD]->diagnostics.failure.code ? GOOD : BAD;
	*err = readers[failed]->diagnostics.failure;
	return error_wrap(err, "%s", names[failed]);
}

int diff_print(struct reader *readers[SIDES], const char *names[SIDES],
	       const struct report_options *options, FILE *out, struct error *err)
{
	struct diff diff = { .options = options, .notes = json_array() };
	int result = read_runs(&diff, readers, names, err) ?: compare(&diff, out, err);

	json_decref(diff.notes);
	measures_clear(&diff.measures);
	compared_run_clear(&diff.runs[GOOD]);
	compared_run_clear(&diff.runs[BAD]);
	return result;
}
