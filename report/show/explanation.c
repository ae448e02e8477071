#include "report/show/explanation.h"

#include "base/cleanup.h"
#include "base/units.h"
#include "report/json_values.h"
#include "report/open_command.h"
#include "report/show/cells.h"

#define FEWEST_ROWS 4
#define MOST_ROWS 10
#define MOST_STEPS 12
#define MOST_DIFFERENCES 3
#define MOST_GROUPS 3
#define TIMELINE_CELLS 20

static struct units_text time_in(const json_t *object, const char *key)
{
	return units_time((uint64_t)member_integer(object, key));
}

static void cell_share(struct cell *cell, const json_t *share)
{
	double percent = 100 * json_number_value(share);

	if (percent < 0.5)
		cell_print(cell, "<1%%");
	else
		cell_print(cell, "%.0f%%", percent);
}

static void cell_plain(struct cell *cell, const json_t *text)
{
	cell_print(cell, "%s", json_is_string(text) ? json_string_value(text) : "");
}

static void cell_culprit(struct cell *cell, const json_t *row)
{
	const json_t *parts = json_object_get(row, "parts");
	const json_t *largest = json_array_get(parts, 0);

	if (json_is_object(json_object_get(row, "by"))) {
		cell_task(cell, json_object_get(row, "by"));
		if (member_integer(row, "threads") > 1)
			cell_print(cell, " +%s",
				   units_count((uint64_t)member_integer(row, "threads") - 1).text);
	} else if (json_is_object(json_object_get(largest, "by")) && json_array_size(parts) > 1) {
		cell_print(cell, "(several)");
	}
}

static void cell_place(struct cell *cell, const json_t *row)
{
	const json_t *largest = json_array_get(json_object_get(row, "parts"), 0);

	if (*member_text(row, "path"))
		cell_print(cell, "%s", member_text(row, "path"));
	else if (*member_text(largest, "path"))
		cell_print(cell, "%s and others", member_text(largest, "path"));
	else
		cell_print(cell, "%s%s", member_text(row, "function"), member_text(row, "reason"));
}

static const struct column time_columns[] = {
	{ "TIME", cell_duration, "ns" },
	{ "SHARE", cell_share, "share" },
	{ "CAUSE", cell_plain, "kind", FIT_KEEP_START },
	{ "BY", cell_culprit, NULL, FIT_KEEP_END },
	{ "WHERE", cell_place, NULL, FIT_KEEP_END },
	{ 0 },
};

static void cell_largest_kind(struct cell *cell, const json_t *kinds)
{
	const char *largest = "";
	const char *kind;
	json_t *ns;

	json_object_foreach((json_t *)kinds, kind, ns)
		if (json_integer_value(ns) > member_integer(kinds, largest))
			largest = kind;
	cell_print(cell, "%s", largest);
}

/* A main thread that has its program's name is best known by its command line. */
static void cell_step(struct cell *cell, const json_t *step)
{
	const json_t *thread = json_object_get(step, "thread");
	struct cell command = { 0 };

	cell_process_command(&command, step);
	if (member_integer(thread, "tid") == member_integer(thread, "pid") &&
	    strchr(command.text, ' ') &&
	    strncmp(command.text, member_text(thread, "name"),
		    strlen(member_text(thread, "name"))) == 0)
		cell_print(cell, "%s", command.text);
	else
		cell_print(cell, "%s", member_text(thread, "name"));
}

static void cell_tid(struct cell *cell, const json_t *thread)
{
	cell_integer(cell, json_object_get(thread, "tid"));
}

static const struct column step_columns[] = {
	{ "CRITICAL PATH       ", cell_plain, "timeline", FIT_NUMBER },
	{ "TIME", cell_duration, "ns" },
	{ "MOSTLY", cell_largest_kind, "kinds", FIT_KEEP_START },
	{ "TID", cell_tid, "thread" },
	{ "THREAD", cell_step, NULL, FIT_KEEP_START, shorten_command },
	{ 0 },
};

static void show_code_places(const struct terminal *terminal, const json_t *rows)
{
	bool is_first = true;

	for (size_t i = 0; i < json_array_size(rows); i++) {
		const json_t *row = json_array_get(rows, i);
		const json_t *code = json_object_get(row, "code");
		double share = json_real_value(json_object_get(code, "share"));
		struct cell line = { 0 };
		char label[64];

		if (!json_is_object(code) || json_real_value(json_object_get(row, "share")) < 0.01)
			continue;
		if (is_first)
			fputc('\n', terminal->out);
		is_first = false;
		snprintf(label, sizeof(label),
			 "  %s %s: ", units_time(member_integer(row, "ns")).text,
			 member_text(row, "kind"));
		if (share < 0.9)
			cell_print(&line, "%.0f%% ", share * 100);
		cell_print(&line, "in %s", member_text(code, "function"));
		if (*member_text(code, "caller"))
			cell_print(&line, ", called by %s", member_text(code, "caller"));
		terminal_paragraph(terminal, INK_PLAIN, label, line.text);
	}
}

static void show_time(const struct terminal *terminal, const json_t *subject)
{
	const json_t *time = json_object_get(subject, "time");
	json_t *rows = json_array();
	json_int_t rest = 0;

	for (size_t i = 0; i < json_array_size(time); i++) {
		json_t *row = json_array_get(time, i);
		double share = (double)member_integer(row, "ns") /
			       (double)member_integer(subject, "duration_ns");

		if (i < FEWEST_ROWS || (i < MOST_ROWS && share >= 0.005) ||
		    (!rest && i + 1 == json_array_size(time)))
			json_list_add(&rows, json_joined(json_copy(row),
							 json_pack("{sf}", "share", share)));
		else
			rest += member_integer(row, "ns");
	}
	if (rest)
		json_list_add(&rows, json_pack("{sI sf ss}", "ns", rest, "share",
					       (double)rest / (double)member_integer(subject,
										     "duration_ns"),
					       "kind", "(the rest)"));
	terminal_table(terminal, time_columns, rows, SIZE_MAX);
	show_code_places(terminal, rows);
	json_decref(rows);
}

/* Where in the subject's time the path is in this thread. */
static json_t *timeline_json(const json_t *subject, const json_t *step)
{
	static const char *const shades[] = { "·", "░", "▒", "█" };
	const json_t *pieces = json_object_get(subject, "critical_path");
	double width = (double)member_integer(subject, "duration_ns") / TIMELINE_CELLS;
	double filled[TIMELINE_CELLS] = { 0 };
	struct cell text = { 0 };

	for (size_t i = 0; i < json_array_size(pieces); i++) {
		const json_t *piece = json_array_get(pieces, i);
		double start = (double)(member_integer(piece, "start_ns") -
					member_integer(subject, "start_ns")) /
			       width;
		double end = start + (double)member_integer(piece, "ns") / width;

		if (member_integer(json_object_get(piece, "thread"), "tid") !=
		    member_integer(json_object_get(step, "thread"), "tid"))
			continue;
		for (int at = (int)start; at < TIMELINE_CELLS && at < end; at++)
			filled[at] += MIN(end, at + 1) - MAX(start, at);
	}
	for (int at = 0; at < TIMELINE_CELLS; at++)
		cell_print(&text, "%s",
			   shades[(filled[at] > 1e-9) + (filled[at] > 0.25) + (filled[at] > 0.75)]);
	return json_string(text.text);
}

/* The longest steps, in the order of time. */
static void show_path(const struct terminal *terminal, const json_t *subject)
{
	json_t *steps = json_object_get(subject, "steps");
	json_t *ranked = json_list_sorted(json_copy(steps), "ns");
	json_int_t least = member_integer(json_array_get(ranked, MOST_STEPS - 1), "ns");
	json_int_t rest = member_integer(subject, "duration_ns");
	json_t *rows = json_array();
	struct cell line = { 0 };

	for (size_t i = 0, equals = 0; i < json_array_size(steps); i++) {
		json_t *step = json_array_get(steps, i);

		if (member_integer(step, "ns") < least ||
		    (member_integer(step, "ns") == least && ++equals > MOST_STEPS))
			continue;
		rest -= member_integer(step, "ns");
		json_list_add(&rows, json_joined(json_copy(step),
						 json_pack("{so}", "timeline",
							   timeline_json(subject, step))));
	}
	fputc('\n', terminal->out);
	terminal_table(terminal, step_columns, rows, SIZE_MAX);
	cell_print(
		&line, "and %s in %s shorter steps", units_time((uint64_t)rest).text,
		units_count((uint64_t)member_integer(subject, "step_count") - json_array_size(rows))
			.text);
	if (rest)
		terminal_paragraph(terminal, INK_DIM, "  ", line.text);
	json_decref(rows);
	json_decref(ranked);
}

static void show_path_kinds(const struct terminal *terminal, const json_t *subject)
{
	json_t *kinds = json_array();
	struct cell line = { 0 };
	const char *kind;
	json_t *ns;

	json_object_foreach(json_object_get(subject, "critical_path_kinds"), kind, ns)
		if (json_integer_value(ns) >= member_integer(subject, "duration_ns") / 20)
			json_list_add(&kinds, json_pack("{ss sO}", "kind", kind, "ns", ns));
	kinds = json_list_sorted(kinds, "ns");
	for (size_t i = 0; i < json_array_size(kinds); i++)
		cell_print(&line, "%s%s %s", i ? ", " : "Along the path: ",
			   time_in(json_array_get(kinds, i), "ns").text,
			   member_text(json_array_get(kinds, i), "kind"));
	if (json_array_size(kinds) > 1)
		terminal_paragraph(terminal, INK_PLAIN, "  ", line.text);
	json_decref(kinds);
}

static void show_median(const struct terminal *terminal, const json_t *subject)
{
	const json_t *median = json_object_get(subject, "median");
	const json_t *differences = json_object_get(median, "differences");
	json_int_t least = member_integer(subject, "duration_ns") / 100;
	struct cell line = { 0 };
	size_t shown = 0;

	if (member_integer(median, "count") < 2)
		return;
	cell_print(&line, "The median of %s took %s",
		   units_count((uint64_t)member_integer(median, "count")).text,
		   time_in(median, "duration_ns").text);
	for (size_t i = 0; i < json_array_size(differences) && shown < MOST_DIFFERENCES; i++) {
		const json_t *difference = json_array_get(differences, i);
		json_int_t more = member_integer(difference, "more_ns");

		if (llabs(more) > least)
			cell_print(&line, "%s %s %s %s", shown++ ? "," : "; this one has",
				   units_time((uint64_t)llabs(more)).text,
				   more > 0 ? "more" : "less", member_text(difference, "kind"));
	}
	cell_print(&line, ".");
	fputc('\n', terminal->out);
	terminal_paragraph(terminal, INK_PLAIN, "  ", line.text);
}

static void show_groups(const struct terminal *terminal, const json_t *subject)
{
	const json_t *groups = json_object_get(subject, "groups");

	for (size_t i = 0; i < MIN(json_array_size(groups), MOST_GROUPS); i++) {
		const json_t *group = json_array_get(groups, i);
		struct cell line = { 0 };

		if (member_integer(group, "ns") < member_integer(subject, "duration_ns") / 20)
			break;
		cell_print(&line, "%s of %s by ", time_in(group, "ns").text,
			   member_text(group, "kind"));
		cell_group(&line, group);
		terminal_paragraph(terminal, INK_PLAIN, "  ", line.text);
	}
}

static void show_subject(const struct terminal *terminal, const json_t *subject)
{
	struct cell line = { 0 };

	cell_print(&line, "%s.", member_text(subject, "sentence"));
	terminal_paragraph(terminal, INK_PLAIN, "", line.text);
	line.text[0] = '\0';
	cell_print(&line, "in ");
	cell_task(&line, json_object_get(subject, "thread"));
	if (*member_text(subject, "container"))
		cell_print(&line, " of container %.12s", member_text(subject, "container"));
	else if (*member_text(subject, "unit"))
		cell_print(&line, " of %s", member_text(subject, "unit"));
	cell_print(&line, ", from ");
	cell_moment(&line, json_object_get(subject, "start_ns"));
	terminal_paragraph(terminal, INK_DIM, "  ", line.text);
	fputc('\n', terminal->out);
	show_time(terminal, subject);
	show_groups(terminal, subject);
	if (member_integer(subject, "step_count") > 1) {
		show_path(terminal, subject);
		show_path_kinds(terminal, subject);
	}
	show_median(terminal, subject);
}

static void show_open_command(const struct terminal *terminal, const json_t *subject,
			      const char *trace_path)
{
	int64_t start = member_integer(subject, "start_ns");
	AUTO_FREE char *command = open_command_text(trace_path, start,
						    start + member_integer(subject, "duration_ns"));
	/* A command must stay on one line to be copied. */
	struct terminal unwrapped = { terminal->out, SIZE_MAX / 2, terminal->has_colour };

	if (command)
		terminal_paragraph(&unwrapped, INK_DIM, "  In Perfetto's UI: ", command);
}

static void show_texts(const struct terminal *terminal, const json_t *texts, enum ink ink,
		       const char *label)
{
	for (size_t i = 0; i < MIN(json_array_size(texts), MOST_ROWS); i++)
		terminal_paragraph(terminal, ink, label,
				   json_string_value(json_array_get(texts, i)));
}

static void show_slices(const struct terminal *terminal, const json_t *slices)
{
	struct cell line = { 0 };

	for (size_t i = 0; i < json_array_size(slices); i++)
		cell_print(&line, "%s%.200s (%s)",
			   i ? ", " : "--slice NAME explains the slowest of ",
			   member_text(json_array_get(slices, i), "name"),
			   time_in(json_array_get(slices, i), "max_ns").text);
	terminal_paragraph(terminal, INK_CYAN, "slices: ", line.text);
}

void explanation_show(const struct terminal *terminal, const json_t *explanation,
		      const char *trace_path)
{
	const json_t *subjects = json_object_get(explanation, "subjects");
	const json_t *advice = json_object_get(explanation, "advice");
	const json_t *problems = json_object_get(json_object_get(explanation, "trust"), "problems");
	const json_t *slices = json_object_get(explanation, "slowest_slices");
	bool offers_slices =
		json_array_size(slices) &&
		strcmp(member_text(json_array_get(subjects, 0), "type"), "command") == 0;

	for (size_t i = 0; i < json_array_size(subjects); i++) {
		if (i)
			fputc('\n', terminal->out);
		show_subject(terminal, json_array_get(subjects, i));
		show_open_command(terminal, json_array_get(subjects, i), trace_path);
	}
	if (json_array_size(problems) || json_array_size(advice) || offers_slices)
		fputc('\n', terminal->out);
	show_texts(terminal, problems, INK_RED, "problem: ");
	show_texts(terminal, advice, INK_YELLOW, "note: ");
	if (offers_slices)
		show_slices(terminal, slices);
}
