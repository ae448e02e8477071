#include "report/show/differences.h"

#include "base/units.h"
#include "report/show/cells.h"

#define USUAL_ROWS 20

static void cell_effect(struct cell *cell, const json_t *value)
{
	json_int_t ns = json_integer_value(value);

	if (ns)
		cell_print(cell, "%s%s", ns < 0 ? "-" : "+",
			   units_time((uint64_t)(ns < 0 ? -ns : ns)).text);
}

static void print_amount(struct cell *cell, const json_t *finding, const char *key)
{
	(strcmp(member_text(finding, "unit"), "ns") == 0 ? cell_duration : cell_count)(
		cell, json_object_get(finding, key));
}

static void cell_good(struct cell *cell, const json_t *finding)
{
	print_amount(cell, finding, "good");
}

static void cell_bad(struct cell *cell, const json_t *finding)
{
	print_amount(cell, finding, "bad");
}

static void cell_change(struct cell *cell, const json_t *percent)
{
	double value = json_number_value(percent);

	if (json_is_null(percent))
		cell_print(cell, "new");
	else if (value >= 900)
		cell_print(cell, "%.0fx", value / 100 + 1);
	else
		cell_print(cell, "%+.0f%%", value);
}

static void cell_quantity(struct cell *cell, const json_t *finding)
{
	bool is_wait = strcmp(member_text(finding, "kind"), "wait") == 0;

	cell_print(cell, "%s %s", member_text(finding, "kind"),
		   is_wait ? "" : member_text(finding, "quantity"));
}

static void cell_subject(struct cell *cell, const json_t *finding)
{
	const char *program = member_text(finding, "program");

	cell_print(cell, "%s%s%s", member_text(finding, "name"), *program ? " in " : "", program);
}

static const struct column columns[] = {
	{ "EFFECT", cell_effect, "effect_ns" },
	{ "GOOD", cell_good },
	{ "BAD", cell_bad },
	{ "CHANGE", cell_change, "change_percent" },
	{ "WHAT", cell_quantity, NULL, FIT_KEEP_START },
	{ "NAME", cell_subject, NULL, FIT_KEEP_END },
	{ 0 },
};

static void print_texts(const struct terminal *terminal, enum ink ink, const char *label,
			const json_t *texts)
{
	for (size_t i = 0; i < json_array_size(texts); i++)
		terminal_paragraph(terminal, ink, label,
				   json_string_value(json_array_get(texts, i)));
}

static void print_run(const struct terminal *terminal, const char *label, const json_t *run)
{
	struct cell line = { 0 };

	cell_print(&line, "%s, %s", member_text(run, "path"),
		   units_time((uint64_t)member_integer(run, "duration_ns")).text);
	if (*member_text(run, "command"))
		cell_print(&line, ", %s", member_text(run, "command"));
	terminal_paragraph(terminal, INK_BOLD, label, line.text);
	print_texts(terminal, INK_RED, "  problem: ", json_object_get(run, "problems"));
}

void differences_show(const struct terminal *terminal, const json_t *diff, size_t top)
{
	const json_t *findings = json_object_get(diff, "findings");
	size_t count = json_array_size(findings);
	size_t shown = MIN(count, top ?: USUAL_ROWS);
	struct cell line = { 0 };

	print_run(terminal, "Good: ", json_object_get(diff, "good"));
	print_run(terminal, "Bad:  ", json_object_get(diff, "bad"));
	terminal_paragraph(terminal, INK_DIM, "  ", member_text(diff, "method"));
	print_texts(terminal, INK_YELLOW, "  note: ", json_object_get(diff, "notes"));
	if (shown < count)
		cell_print(&line, "top %zu of %s by effect", shown, units_count(count).text);
	terminal_heading(terminal, count ? "Changes" : "No change stands out from the noise.",
			 line.text);
	if (count)
		terminal_table(terminal, columns, findings, shown);
	if (!json_is_true(json_object_get(diff, "failed")))
		return;
	line.text[0] = '\0';
	cell_print(&line, "worse by more than %g%%",
		   json_number_value(json_object_get(diff, "fail_over")));
	fputc('\n', terminal->out);
	terminal_paragraph(terminal, INK_RED, "Failed: ", line.text);
}
