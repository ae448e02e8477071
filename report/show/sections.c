#include "report/show/sections.h"

#include "base/units.h"
#include "report/show/cells.h"
#include "report/show/charts.h"
#include "report/show/functions.h"

#define MANY_ROWS 10
#define FEW_ROWS 5
#define CHART_ROWS 16
#define SLOW_NS 1000000

struct page {
	const struct terminal *terminal;
	const json_t *summary;
	size_t top;
};

struct list_section {
	const char *key, *title, *order;
	const struct column *columns;
	size_t rows;
};

static const struct column process_columns[] = {
	{ "PID", cell_integer, "pid" },
	{ "CPU", cell_duration, "cpu_ns" },
	{ "RUNQUEUE", cell_duration, "wait_ns" },
	{ "D STATE", cell_duration, "uninterruptible_ns" },
	{ "LIVED", cell_duration, "lived_ns" },
	{ "COMMAND", cell_process_command, NULL, FIT_KEEP_START, shorten_command },
	{ 0 },
};
static const struct column step_columns[] = {
	{ "START", cell_moment, "start_ns" },
	{ "LIVED", cell_duration, "lived_ns" },
	{ "CPU", cell_duration, "cpu_ns" },
	{ "RUNQUEUE", cell_duration, "wait_ns" },
	{ "D STATE", cell_duration, "uninterruptible_ns" },
	{ "LONGEST STEPS", cell_process_command, NULL, FIT_KEEP_START, shorten_command },
	{ 0 },
};
static const struct column command_columns[] = {
	{ "RUNS", cell_count, "count" },
	{ "CPU", cell_duration, "cpu_ns" },
	{ "RUNQUEUE", cell_duration, "wait_ns" },
	{ "D STATE", cell_duration, "uninterruptible_ns" },
	{ "LONGEST", cell_duration, "longest_ns" },
	{ "COMMAND", cell_text_value, "name", FIT_KEEP_START },
	{ 0 },
};
static const struct column group_columns[] = {
	{ "CPU", cell_duration, "cpu_ns" },
	{ "RUNQUEUE", cell_duration, "wait_ns" },
	{ "THROTTLED", cell_duration, "throttled_ns" },
	{ "D STATE", cell_duration, "uninterruptible_ns" },
	{ "BUSIEST", cell_task, "busiest", FIT_ASIDE },
	{ "NAME", cell_group, NULL, FIT_KEEP_START },
	{ 0 },
};
static const struct column wakeup_columns[] = {
	{ "WORST", cell_duration, "latency_ns" },
	{ "AT", cell_moment, "time_ns" },
	{ "CPU", cell_integer, "cpu" },
	{ "THREAD", cell_task, "thread", FIT_KEEP_END },
	{ "CPU HELD BY", cell_wakeup_holder, NULL, FIT_KEEP_END },
	{ 0 },
};
static const struct column file_columns[] = {
	{ "EVENTS", cell_count, "events" },
	{ "R/W", cell_file_use },
	{ "SYNCS, MAX", cell_file_syncs },
	{ "BY", cell_file_users, NULL, FIT_ASIDE },
	{ "PATH", cell_file_path, NULL, FIT_KEEP_END },
	{ 0 },
};
static const struct column slice_columns[] = {
	{ "COUNT", cell_count, "count" },
	{ "TOTAL", cell_duration, "total_ns" },
	{ "P50", cell_duration, "p50_ns" },
	{ "P99", cell_duration, "p99_ns" },
	{ "MAX", cell_duration, "max_ns" },
	{ "MAX AT", cell_moment, "max_at_ns" },
	{ "NAME", cell_text_value, "name", FIT_KEEP_START },
	{ 0 },
};
static const struct column counter_columns[] = {
	{ "SAMPLES", cell_count, "count" },
	{ "MIN", cell_real, "min" },
	{ "MAX", cell_real, "max" },
	{ "LAST", cell_real, "last" },
	{ "PROCESS", cell_task, "process", FIT_ASIDE },
	{ "NAME", cell_counter_name, NULL, FIT_KEEP_START },
	{ 0 },
};
static const struct column syscall_columns[] = {
	{ "COUNT", cell_count, "count" },
	{ "TOTAL", cell_duration, "total_ns" },
	{ "P50", cell_duration, "p50_ns" },
	{ "P99", cell_duration, "p99_ns" },
	{ "MAX", cell_duration, "max_ns" },
	{ "ERRORS", cell_count, "errors" },
	{ "CALL", cell_text_value, "name", FIT_KEEP_START },
	{ 0 },
};
static const struct column event_columns[] = {
	{ "COUNT", cell_count, "count" },
	{ "BYTES", cell_bytes, "bytes" },
	{ "EVENT", cell_event_name, NULL, FIT_KEEP_START },
	{ 0 },
};

static const struct list_section process_section = { "processes", "Processes", "CPU time",
						     process_columns, MANY_ROWS };
static const struct list_section command_section = { "commands", "Short-lived processes by command",
						     "CPU time", command_columns, FEW_ROWS };
static const struct list_section group_section = { "groups", "Services, containers and pods",
						   "CPU time", group_columns, FEW_ROWS };
static const struct list_section last_sections[] = {
	{ "files", "Files", "activity", file_columns, MANY_ROWS },
	{ "slices", "Slices", "total time", slice_columns, MANY_ROWS },
	{ "counters", "Counters", "samples", counter_columns, FEW_ROWS },
	{ "syscalls", "System calls", "total time", syscall_columns, FEW_ROWS },
	{ "events", "Events", "size", event_columns, FEW_ROWS },
};

static const json_t *part(const struct page *page, const char *key)
{
	return json_object_get(page->summary, key);
}

static size_t rows_for(const struct page *page, size_t usual)
{
	return page->top ? page->top : usual;
}

static void print_title(const struct page *page)
{
	const json_t *trace = part(page, "trace");
	const char *date = member_text(trace, "date");
	struct cell line = { 0 };

	cell_print(&line, "%s, %s events, %s",
		   units_time((uint64_t)member_integer(trace, "duration_ns")).text,
		   units_count((uint64_t)member_integer(trace, "events")).text,
		   units_size((uint64_t)member_integer(trace, "bytes")).text);
	if (*date)
		cell_print(&line, ", from %.10s %.8s UTC", date, date + strlen("YYYY-MM-DDT"));
	terminal_paragraph(page->terminal, INK_BOLD, "Trace: ", line.text);
	line.text[0] = '\0';
	if (*member_text(trace, "system"))
		cell_print(&line, "%s %s %s%s", member_text(trace, "system"),
			   member_text(trace, "release"), member_text(trace, "machine"),
			   *member_text(trace, "recorder") ? "; " : "");
	cell_print(&line, "%s", member_text(trace, "recorder"));
	if (line.text[0])
		terminal_paragraph(page->terminal, INK_DIM, "  ", line.text);
}

static void print_notes(const struct page *page, const char *key, enum ink ink, const char *label)
{
	const json_t *notes = json_object_get(part(page, "trust"), key);
	size_t count = json_array_size(notes);
	size_t shown = MIN(count, MAX(page->top, 2 * MANY_ROWS));
	char more[64];

	for (size_t i = 0; i < shown; i++)
		terminal_paragraph(page->terminal, ink, label,
				   json_string_value(json_array_get(notes, i)));
	snprintf(more, sizeof(more), "and %zu more; --top 0 shows all", count - shown);
	if (shown < count)
		terminal_paragraph(page->terminal, ink, label, more);
}

static void print_triggers(const struct page *page)
{
	const json_t *triggers = json_object_get(part(page, "trace"), "triggers");

	for (size_t i = 0; i < MIN(json_array_size(triggers), rows_for(page, FEW_ROWS)); i++) {
		struct cell line = { 0 };

		cell_print(&line, "%s at ", member_text(json_array_get(triggers, i), "name"));
		cell_moment(&line, json_object_get(json_array_get(triggers, i), "time_ns"));
		terminal_paragraph(page->terminal, INK_CYAN, "  trigger: ", line.text);
	}
}

static void print_focus(const struct page *page)
{
	const json_t *focus = part(page, "focus");
	const json_t *pids = json_object_get(focus, "pids");
	struct cell line = { 0 };

	if (member_integer(focus, "to_ns") - member_integer(focus, "from_ns") <
	    member_integer(part(page, "trace"), "duration_ns")) {
		cell_moment(&line, json_object_get(focus, "from_ns"));
		cell_print(&line, " to ");
		cell_moment(&line, json_object_get(focus, "to_ns"));
	}
	for (size_t i = 0; i < json_array_size(pids); i++) {
		cell_print(&line, "%s%s", line.text[0] ? ", " : "", i ? "" : "pid ");
		cell_integer(&line, json_array_get(pids, i));
	}
	if (json_is_true(json_object_get(focus, "children")))
		cell_print(&line, " and descendants");
	if (line.text[0])
		terminal_paragraph(page->terminal, INK_CYAN, "  showing: ", line.text);
}

static void print_trust(const struct page *page)
{
	print_title(page);
	print_notes(page, "remarks", INK_DIM, "  ");
	if (json_is_true(json_object_get(part(page, "trust"), "complete")))
		terminal_paragraph(page->terminal, INK_GREEN, "  ok: ", "no losses");
	print_notes(page, "problems", INK_RED, "  problem: ");
	print_notes(page, "warnings", INK_YELLOW, "  note: ");
	print_triggers(page);
	print_focus(page);
}

/* Shows a list whose first `count` rows are worth showing. */
static void print_list(const struct page *page, const struct list_section *section, size_t count)
{
	size_t shown = MIN(count, rows_for(page, section->rows));
	struct cell detail = { 0 };

	if (!count)
		return;
	if (shown < count)
		cell_print(&detail, "top %zu of %s by %s", shown, units_count(count).text,
			   section->order);
	terminal_heading(page->terminal, section->title, detail.text);
	terminal_table(page->terminal, section->columns, part(page, section->key), shown);
}

/* A thread that never leaves its state has no finished stretch, and must not go unseen for that. */
static void print_unfinished(const struct page *page, const char *key, const char *state)
{
	const json_t *processes = part(page, "processes");
	const json_t *load = part(page, "load");
	json_int_t period = member_integer(load, "to_ns") - member_integer(load, "from_ns");
	struct cell line = { 0 };
	size_t count = 0;

	for (size_t i = 0; i < json_array_size(processes); i++) {
		const json_t *process = json_array_get(processes, i);

		if (member_integer(process, key) <= period / 20 ||
		    ++count > rows_for(page, MANY_ROWS))
			continue;
		if (count == 1)
			cell_print(&line, "Not counted, as still %s at the end:", state);
		cell_print(&line, "%s", count == 1 ? " " : ", ");
		cell_task(&line, process);
		cell_print(&line, " for ");
		cell_duration(&line, json_object_get(process, key));
	}
	if (count > rows_for(page, MANY_ROWS))
		cell_print(&line, ", and %zu more", count - rows_for(page, MANY_ROWS));
	if (count)
		terminal_paragraph(page->terminal, INK_PLAIN, "  ", line.text);
}

static struct units_text time_in(const json_t *object, const char *key)
{
	return units_time((uint64_t)member_integer(object, key));
}

static void print_tree_shares(const struct page *page, const json_t *tree)
{
	double own = (double)member_integer(tree, "cpu_ns");
	double others = (double)member_integer(tree, "other_cpu_ns");
	double idle = (double)member_integer(tree, "idle_ns");
	double percent = (own + others + idle) / 100;
	struct cell line = { 0 };

	if (json_is_null(json_object_get(tree, "idle_ns")) || percent <= 0)
		return;
	cell_print(&line,
		   "It had %.0f%% of the CPUs, other processes had %.0f%%, and %.0f%% was idle.",
		   own / percent, others / percent, idle / percent);
	terminal_paragraph(page->terminal, INK_PLAIN, "  ", line.text);
}

static void print_tree(const struct page *page, const json_t *tree)
{
	const json_t *steps = json_object_get(tree, "steps");
	uint64_t count = (uint64_t)member_integer(tree, "process_count");
	struct cell line = { 0 };

	cell_task(&line, json_object_get(tree, "root"));
	cell_print(&line, ", in %s %s", units_count(count).text,
		   count == 1 ? "process" : "processes");
	terminal_heading(page->terminal, "Command", line.text);
	line.text[0] = '\0';
	cell_print(&line, "It spent %s on a CPU, %s waiting for one, and %s in D state.",
		   time_in(tree, "cpu_ns").text, time_in(tree, "wait_ns").text,
		   time_in(tree, "uninterruptible_ns").text);
	terminal_paragraph(page->terminal, INK_PLAIN, "  ", line.text);
	print_tree_shares(page, tree);
	if (json_array_size(steps))
		terminal_table(page->terminal, step_columns, steps, rows_for(page, FEW_ROWS));
}

static bool has_switches(const struct page *page)
{
	return json_array_size(json_object_get(part(page, "load"), "cpus")) > 0;
}

static void print_scheduling(const struct page *page)
{
	const json_t *processes = part(page, "processes");
	size_t ran = 0;

	terminal_heading(page->terminal, "CPU load", "");
	chart_load(page->terminal, part(page, "load"), MAX(page->top, CHART_ROWS));
	if (json_is_object(part(page, "tree")))
		print_tree(page, part(page, "tree"));
	while (member_integer(json_array_get(processes, ran), "cpu_ns") > 0)
		ran++;
	print_list(page, &process_section, ran);
	print_unfinished(page, "unfinished_cpu_ns", "running");
	print_unfinished(page, "unfinished_uninterruptible_ns", "in D state");
	print_list(page, &command_section, json_array_size(part(page, "commands")));
	print_list(page, &group_section, json_array_size(part(page, "groups")));
}

static void print_wakeups(const struct page *page)
{
	const json_t *wakeups = part(page, "wakeups");
	struct cell detail = { 0 };

	cell_print(&detail, "p50 %s, p99 %s, of %s", time_in(wakeups, "p50_ns").text,
		   time_in(wakeups, "p99_ns").text,
		   units_count((uint64_t)member_integer(wakeups, "count")).text);
	terminal_heading(page->terminal, "Wake-up latency", detail.text);
	chart_histogram(page->terminal, wakeups);
	fputc('\n', page->terminal->out);
	terminal_table(page->terminal, wakeup_columns, json_object_get(wakeups, "worst"),
		       rows_for(page, FEW_ROWS));
}

static void print_preemptions(const struct page *page)
{
	const json_t *preemptions = part(page, "preemptions");
	struct cell detail = { 0 };

	cell_print(&detail, "%s in all, of %s", time_in(preemptions, "total_ns").text,
		   units_count((uint64_t)member_integer(preemptions, "count")).text);
	terminal_heading(page->terminal, "Waits after preemption", detail.text);
	terminal_table(page->terminal, wakeup_columns, json_object_get(preemptions, "worst"),
		       rows_for(page, FEW_ROWS));
}

/* The one of an application's slices whose slowest case is the longest. */
static const json_t *slowest_slice(const json_t *slices)
{
	const json_t *slowest = NULL;

	for (size_t i = 0; i < json_array_size(slices); i++) {
		const json_t *slice = json_array_get(slices, i);

		if (!json_is_true(json_object_get(slice, "kernel")) &&
		    member_integer(slice, "max_ns") > member_integer(slowest, "max_ns"))
			slowest = slice;
	}
	return slowest;
}

static void print_question(const struct page *page, const char *options, const char *subject)
{
	struct cell line = { 0 };

	cell_print(&line, "tracetap explain %s%sTRACE  # %s", options, *options ? " " : "",
		   subject);
	terminal_paragraph(page->terminal, INK_PLAIN, "  ", line.text);
}

static void print_wait_question(const struct page *page, const json_t *wait)
{
	json_int_t start = member_integer(wait, "time_ns");
	json_int_t latency = member_integer(wait, "latency_ns");
	/* Rounded outwards, to the tenth of a millisecond that is printed. */
	json_int_t from = start / 100000, to = (start + latency) / 100000 + 1;
	struct cell options = { 0 };

	cell_print(&options, "--tid %lld --from %.4fs --to %.4fs",
		   member_integer(json_object_get(wait, "thread"), "tid"), (double)from / 1e4,
		   (double)to / 1e4);
	print_question(page, options.text, "worst wait");
}

static void print_questions(const struct page *page)
{
	const json_t *slice = slowest_slice(part(page, "slices"));
	const json_t *wait = json_array_get(json_object_get(part(page, "wakeups"), "worst"), 0);
	const json_t *other =
		json_array_get(json_object_get(part(page, "preemptions"), "worst"), 0);
	bool has_command = json_is_object(part(page, "tree")) &&
			   !json_array_size(json_object_get(part(page, "focus"), "pids"));

	if (member_integer(other, "latency_ns") > member_integer(wait, "latency_ns"))
		wait = other;
	if (member_integer(wait, "latency_ns") < SLOW_NS)
		wait = NULL;
	if (member_integer(slice, "max_ns") < SLOW_NS)
		slice = NULL;
	if (!slice && !wait && !has_command)
		return;
	terminal_heading(page->terminal, "Why it was slow", "");
	if (has_command)
		print_question(page, "", "the command");
	if (slice) {
		struct cell options = { 0 };

		cell_print(&options, "--slice ");
		cell_shell_word(&options, json_object_get(slice, "name"));
		print_question(page, options.text, "slowest slice");
	}
	if (wait)
		print_wait_question(page, wait);
}

static bool has_functions(const struct page *page)
{
	const json_t *functions = part(page, "functions");

	return json_is_object(json_object_get(functions, "cpu")) ||
	       json_is_object(json_object_get(functions, "blocked")) ||
	       json_array_size(json_object_get(functions, "events"));
}

static void print_hints(const struct page *page)
{
	const struct {
		bool has_data;
		const char *label, *text;
	} hints[] = {
		{ has_switches(page), "  CPU time      ", "sched/sched_switch" },
		{ member_integer(part(page, "wakeups"), "count") > 0, "  Latency       ",
		  "sched/sched_switch and sched/sched_waking" },
		{ has_functions(page), "  Functions     ",
		  "--profile on the CPU, --stacks when blocked" },
		{ json_array_size(part(page, "files")), "  Files         ",
		  "pagecache or ext4/*; in a config, add linux.inode_file_map" },
		{ json_array_size(part(page, "slices")), "  Slices        ",
		  "a program's markers (ftrace/print) or its track_event data" },
		{ json_array_size(part(page, "syscalls")), "  System calls  ", "raw_syscalls/*" },
	};
	bool has_heading = false;

	for (size_t i = 0; i < ARRAY_SIZE(hints); i++) {
		if (hints[i].has_data)
			continue;
		if (!has_heading)
			terminal_heading(page->terminal, "No data",
					 "what to record for the other sections");
		has_heading = true;
		terminal_paragraph(page->terminal, INK_DIM, hints[i].label, hints[i].text);
	}
}

void sections_print(const struct terminal *terminal, const json_t *summary, size_t top)
{
	const struct page page = { terminal, summary, top };

	print_trust(&page);
	if (has_switches(&page))
		print_scheduling(&page);
	if (member_integer(part(&page, "wakeups"), "count"))
		print_wakeups(&page);
	if (member_integer(part(&page, "preemptions"), "count"))
		print_preemptions(&page);
	function_sections_print(terminal, part(&page, "functions"), top);
	for (size_t i = 0; i < ARRAY_SIZE(last_sections); i++)
		print_list(&page, &last_sections[i],
			   json_array_size(part(&page, last_sections[i].key)));
	if (has_switches(&page))
		print_questions(&page);
	print_hints(&page);
}
