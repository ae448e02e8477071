#include "report/html/report_page.h"

#include "base/cleanup.h"
#include "report/explain/explanation.h"
#include "report/html/counter_charts.h"
#include "report/html/cpu_chart.h"
#include "report/html/flame.h"
#include "report/open_command.h"
#include "report/summary/summary.h"

#define USUAL_ROWS 200
#define MOST_ROWS 5000
#define WORST_ROWS 20
#define MOST_SUBJECTS 20
#define MOST_PIECES 1000
#define MOST_NOTES 100
#define MOST_HISTOGRAMS 5

static const char script[] =
#include "report/html/charts.js.inc"
#include "report/html/report.js.inc"
	;

struct report_page {
	const struct report_options *options;
	size_t rows;
	struct summary *summary;
	json_t *figures; /* the summary's */
	json_t *explanation, *cpu_chart, *counter_charts, *histograms;
	struct flame_graph cpu_stacks, blocked_stacks;
	size_t varying_counters, cpu_count;
};

static const struct {
	const char *key, *what;
} tables[] = {
	{ "slices", "names of slices" },
	{ "processes", "processes" },
	{ "commands", "short-lived programs" },
	{ "groups", "services" },
	{ "files", "files" },
	{ "counters", "counters" },
	{ "syscalls", "system calls" },
	{ "events", "kinds of event" },
};

static json_t *folded_piece(struct page_draft *draft, const json_t *largest, int64_t start,
			    int64_t ns)
{
	json_t *piece = page_trimmed(draft, largest, 0);

	if (ns == member_integer(largest, "ns"))
		return piece;
	return json_joined(piece, json_pack("{sI sI sb}", "start_ns", (json_int_t)start, "ns",
					    (json_int_t)ns, "folded", true));
}

/* Neighbours too short to see become one piece, which takes after the longest of them. */
static json_t *path_json(struct page_draft *draft, const json_t *subject)
{
	const json_t *pieces = json_object_get(subject, "critical_path");
	size_t room = page_room(draft, MOST_PIECES);
	size_t count = json_array_size(pieces);
	int64_t least =
		count > room ? member_integer(subject, "duration_ns") / (int64_t)room + 1 : 0;
	json_t *path = json_array();

	for (size_t i = 0; i < count;) {
		const json_t *largest = json_array_get(pieces, i++);
		int64_t start = member_integer(largest, "start_ns");
		int64_t ns = member_integer(largest, "ns");

		for (; i < count && ns < least; i++) {
			const json_t *next = json_array_get(pieces, i);

			if (member_integer(next, "ns") >= least)
				break;
			ns += member_integer(next, "ns");
			largest = member_integer(next, "ns") > member_integer(largest, "ns")
					  ? next
					  : largest;
		}
		json_list_add(&path, folded_piece(draft, largest, start, ns));
	}
	page_leave_out(draft, json_array_size(path), count,
		       "pieces of a critical path, which were folded into their neighbours");
	return path;
}

static json_t *subject_json(const struct report_page *page, struct page_draft *draft,
			    const json_t *subject)
{
	int64_t start = member_integer(subject, "start_ns");
	AUTO_FREE char *command = open_command_text(page->options->path, start,
						    start + member_integer(subject, "duration_ns"));
	json_t *copy = page_trimmed(draft, subject, 0);
	json_t *steps = json_list_sorted(json_copy(json_object_get(subject, "steps")), "ns");
	json_t *median = json_object_get(copy, "median");

	json_member_set(
		&copy, "time",
		page_rows(draft, json_object_get(subject, "time"), USUAL_ROWS / 4, "causes"));
	json_member_set(&copy, "steps",
			page_rows(draft, steps, USUAL_ROWS / 2, "threads on a critical path"));
	json_member_set(&copy, "critical_path", path_json(draft, subject));
	if (copy && json_is_object(median))
		json_member_set(&copy, "differences",
				json_incref(json_object_get(json_object_get(subject, "median"),
							    "differences")));
	if (command)
		json_member_set(&copy, "open", json_of_text(span_of_text(command)));
	json_decref(steps);
	return copy;
}

static json_t *explanation_json(const struct report_page *page, struct page_draft *draft)
{
	const json_t *subjects = json_object_get(page->explanation, "subjects");
	size_t kept = MIN(json_array_size(subjects), page_room(draft, MOST_SUBJECTS));
	json_t *list = json_array();

	for (size_t i = 0; i < kept; i++)
		json_list_add(&list, subject_json(page, draft, json_array_get(subjects, i)));
	page_leave_out(draft, kept, json_array_size(subjects), "explanations");
	return json_pack("{so sO}", "subjects", list, "advice",
			 json_object_get(page->explanation, "advice"));
}

static json_t *figures_json(const struct report_page *page, struct page_draft *draft)
{
	static const char *const small_parts[] = { "trace", "focus", "wakeups", "preemptions" };
	static const char *const notes[] = { "problems", "warnings", "remarks" };
	json_t *figures = json_object();

	for (size_t i = 0; i < ARRAY_SIZE(small_parts); i++)
		json_member_set(&figures, small_parts[i],
				page_trimmed(draft, json_object_get(page->figures, small_parts[i]),
					     WORST_ROWS));
	for (size_t i = 0; i < ARRAY_SIZE(notes); i++)
		json_member_set(&figures, notes[i],
				page_rows(draft,
					  json_object_get(json_object_get(page->figures, "trust"),
							  notes[i]),
					  MOST_NOTES, notes[i]));
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		json_member_set(&figures, tables[i].key,
				page_rows(draft, json_object_get(page->figures, tables[i].key),
					  page->rows, tables[i].what));
	return figures;
}

static json_t *make_data(void *context, struct page_draft *draft)
{
	struct report_page *page = context;
	json_t *explanation = explanation_json(page, draft);
	json_t *figures = figures_json(page, draft);

	page_leave_out(draft, json_array_size(page->counter_charts), page->varying_counters,
		       "charts of counters");
	page_leave_out(draft, CHART_CPUS, page->cpu_count, "rows of CPUs");
	return json_pack("{so so so so so so so}", "cpu_stacks",
			 flame_graph_json(&page->cpu_stacks, draft), "blocked_stacks",
			 flame_graph_json(&page->blocked_stacks, draft), "explanation", explanation,
			 "summary", figures, "timeline",
			 page_trimmed(draft, page->cpu_chart, SIZE_MAX), "counters",
			 page_trimmed(draft, page->counter_charts, SIZE_MAX), "histograms",
			 page_trimmed(draft, page->histograms, SIZE_MAX));
}

static void draw_charts(struct report_page *page, struct reader *reader)
{
	const struct focus *focus = summary_focus(page->summary);
	struct replay *replay = replay_new(reader, false);
	struct counter_charts counters;
	struct cpu_chart cpus;

	counter_charts_init(&counters, focus, json_object_get(page->figures, "counters"));
	if (diagnostics_check_memory(&reader->diagnostics, cpu_chart_init(&cpus, focus)) &&
	    replay) {
		for (const struct step *step; (step = replay_next(replay));) {
			cpu_chart_take(&cpus, step);
			counter_charts_take(&counters, step);
		}
		page->cpu_chart = cpu_chart_json(&cpus);
		page->counter_charts = counter_charts_json(&counters);
		page->varying_counters = counters.varying_count;
		page->cpu_count = cpus.cpu_count;
	}
	cpu_chart_clear(&cpus);
	counter_charts_clear(&counters);
	replay_free(replay);
}

static void add_histograms(struct report_page *page, const char *key, size_t most)
{
	const json_t *rows = json_object_get(page->figures, key);

	for (size_t i = 0; i < json_array_size(rows) && most; i++) {
		json_t *row = json_array_get(rows, i);
		struct durations *durations =
			summary_durations(page->summary, key, member_span(row, "name"));

		if (!durations || durations->count < 2 || !durations->max ||
		    json_is_true(json_object_get(row, "kernel")))
			continue;
		json_list_add(&page->histograms,
			      json_joined(json_copy(row),
					  json_pack("{so}", "histogram",
						    durations_histogram_json(durations))));
		most--;
	}
}

static json_t *explain(struct reader *reader, const struct report_options *options,
		       bool must_explain)
{
	struct error *failure = &reader->diagnostics.failure;
	struct report_options usual = *options;

	usual.top = 0;

	json_t *explanation = explanation_make(reader, must_explain ? options : &usual);
	if (explanation || must_explain || (failure->code != ENOENT && failure->code != ESRCH))
		return explanation;
	*failure = (struct error){ 0 };
	return json_pack("{s[] s[s]}", "subjects", "advice",
			 "There is no recorded command or slice to explain here. To choose a "
			 "process or a thread, use `tracetap explain --html` with --pid or --tid.");
}

static json_t *headlines_json(const struct report_page *page)
{
	const json_t *subjects = json_object_get(page->explanation, "subjects");
	json_t *lines =
		json_copy(json_object_get(json_object_get(page->figures, "trust"), "problems"));

	for (size_t i = 0; i < json_array_size(subjects); i++)
		json_list_add(&lines, json_incref(json_object_get(json_array_get(subjects, i),
								  "sentence")));
	return lines;
}

static bool print_page(struct report_page *page, FILE *out)
{
	const char *path = page->options->path && strcmp(page->options->path, "-") != 0
				   ? page->options->path
				   : "Trace";
	json_t *headlines = headlines_json(page);
	bool is_made = page->cpu_chart && page->counter_charts && page->histograms &&
		       page_print(&(struct page_recipe){ strrchr(path, '/') ? strrchr(path, '/') + 1
									    : path,
							 script, make_data, page, headlines },
				  out);

	json_decref(headlines);
	return is_made;
}

int report_page_print(struct reader *reader, const struct report_options *options,
		      bool must_explain, FILE *out, struct error *err)
{
	struct report_page page = { options, !must_explain && options->top
						     ? MIN(options->top, MOST_ROWS)
						     : USUAL_ROWS };

	flame_graph_init(&page.cpu_stacks);
	flame_graph_init(&page.blocked_stacks);
	page.explanation = explain(reader, options, must_explain);
	page.summary = page.explanation ? summary_new(reader, &options->focus, WORST_ROWS) : NULL;
	page.figures = page.summary ? summary_json(page.summary, page.rows) : NULL;
	if (page.figures) {
		page.histograms = json_array();
		add_histograms(&page, "slices", MOST_HISTOGRAMS);
		add_histograms(&page, "syscalls", MOST_HISTOGRAMS - 2);
		draw_charts(&page, reader);
		flame_graph_add(&page.cpu_stacks, summary_profiles(page.summary), PROFILE_CPU);
		flame_graph_add(&page.blocked_stacks, summary_profiles(page.summary),
				PROFILE_BLOCKED);
	}
	diagnostics_check_memory(&reader->diagnostics,
				 !reader->diagnostics.failure.code && print_page(&page, out));
	json_decref(page.explanation);
	json_decref(page.cpu_chart);
	json_decref(page.counter_charts);
	json_decref(page.histograms);
	flame_graph_clear(&page.cpu_stacks);
	flame_graph_clear(&page.blocked_stacks);
	summary_free(page.summary);
	*err = reader->diagnostics.failure;
	return -err->code;
}
