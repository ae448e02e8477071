#include "report/show/functions.h"

#include "base/units.h"
#include "report/show/cells.h"

#define USUAL_FUNCTIONS 10
#define USUAL_PATHS 3
#define MOST_USER_FRAMES 12

static void cell_file_name(struct cell *cell, const json_t *file)
{
	const char *path = json_string_value(file) ?: "";

	cell_print(cell, "%s", strrchr(path, '/') ? strrchr(path, '/') + 1 : path);
}

static const struct column time_columns[] = {
	{ "SELF", cell_duration, "self_ns" },
	{ "TOTAL", cell_duration, "total_ns" },
	{ "FUNCTION", cell_text_value, "name", FIT_KEEP_START },
	{ "FILE", cell_file_name, "file", FIT_ASIDE },
	{ 0 },
};

static const struct column sample_columns[] = {
	{ "SELF", cell_count, "self_samples" },
	{ "TOTAL", cell_count, "total_samples" },
	{ "FUNCTION", cell_text_value, "name", FIT_KEEP_START },
	{ "FILE", cell_file_name, "file", FIT_ASIDE },
	{ 0 },
};

static const char *frame_at(const json_t *stack, size_t depth)
{
	return json_string_value(json_array_get(stack, depth)) ?: "";
}

/* From the leaf outwards. Of the kernel's frames, the one that works or waits is enough. */
static void describe_path(struct cell *line, const json_t *path)
{
	const json_t *stack = json_object_get(path, "stack");
	size_t depth = json_array_size(stack);
	size_t user_depth = depth - (size_t)member_integer(path, "kernel_frames");
	size_t shown = 0;

	if (*member_text(path, "thread"))
		cell_print(line, "%s: ", member_text(path, "thread"));
	while (depth > user_depth + 1 && strstr(frame_at(stack, depth - 1), "schedule"))
		depth--;
	if (depth > user_depth && user_depth) {
		cell_print(line, "%.200s (kernel) < ", frame_at(stack, depth - 1));
		depth = user_depth;
	}
	while (depth-- > 0) {
		cell_print(line, "%.200s", frame_at(stack, depth));
		if (!depth || strcmp(frame_at(stack, depth), "main") == 0)
			break;
		cell_print(line, " < ");
		if (++shown == MOST_USER_FRAMES) {
			cell_print(line, "...");
			break;
		}
	}
}

static void print_paths(const struct terminal *terminal, const json_t *paths, size_t most)
{
	fputc('\n', terminal->out);
	for (size_t i = 0; i < MIN(json_array_size(paths), most); i++) {
		const json_t *path = json_array_get(paths, i);
		struct cell line = { 0 };
		char label[48];

		snprintf(label, sizeof(label), "  %9s  ",
			 json_is_null(json_object_get(path, "ns"))
				 ? units_count(member_integer(path, "samples")).text
				 : units_time(member_integer(path, "ns")).text);
		describe_path(&line, path);
		terminal_paragraph(terminal, INK_PLAIN, label, line.text);
	}
}

/* Those without self time are mostly the way from a thread's start, which the paths show. */
static size_t count_usual_rows(const json_t *functions)
{
	size_t count = 0;

	while (count < USUAL_FUNCTIONS &&
	       member_integer(json_array_get(functions, count), "self_samples"))
		count++;
	return count;
}

static void print_profile(const struct terminal *terminal, const char *title, const json_t *profile,
			  size_t top)
{
	const json_t *functions = json_object_get(profile, "functions");
	bool has_time = json_is_integer(json_object_get(profile, "ns"));
	uint64_t samples = member_integer(profile, "samples");
	uint64_t cut = member_integer(profile, "truncated_samples");
	struct cell detail = { 0 };

	if (!samples)
		return;
	if (has_time)
		cell_print(&detail, "%s in ", units_time(member_integer(profile, "ns")).text);
	else
		cell_print(&detail, "%s: ", member_text(profile, "timebase"));
	cell_print(&detail, "%s sample%s", units_count(samples).text, samples == 1 ? "" : "s");
	if (json_is_true(json_object_get(profile, "only_command")))
		cell_print(&detail, " of the command");
	if (cut)
		cell_print(&detail, ", %s cut short", units_count(cut).text);
	terminal_heading(terminal, title, detail.text);
	terminal_table(terminal, has_time ? time_columns : sample_columns, functions,
		       top ?: count_usual_rows(functions));
	print_paths(terminal, json_object_get(profile, "paths"), top ?: USUAL_PATHS);
}

void function_sections_print(const struct terminal *terminal, const json_t *functions, size_t top)
{
	const json_t *events = json_object_get(functions, "events");

	print_profile(terminal, "Functions on the CPU", json_object_get(functions, "cpu"), top);
	print_profile(terminal, "Functions blocked", json_object_get(functions, "blocked"), top);
	for (size_t i = 0; i < json_array_size(events); i++)
		print_profile(terminal, "Functions", json_array_get(events, i), top);
}
