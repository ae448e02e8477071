#include "report/show/terminal.h"

#include <stdarg.h>
#include <unistr.h>
#include <uniwidth.h>

#include "base/cleanup.h"
#include "base/text.h"

#define MOST_COLUMNS 12
#define GAP 2
#define NARROWEST 8
#define ASIDE_WIDTH 14

void terminal_ink(const struct terminal *terminal, enum ink ink)
{
	static const char *const codes[] = {
		[INK_PLAIN] = "0",  [INK_BOLD] = "1",	 [INK_DIM] = "2",   [INK_RED] = "1;31",
		[INK_GREEN] = "32", [INK_YELLOW] = "33", [INK_CYAN] = "36",
	};

	if (terminal->has_colour)
		fprintf(terminal->out, "\033[%sm", codes[ink]);
}

static size_t width_of(const char *text)
{
	return (size_t)u8_strwidth((const uint8_t *)text, "UTF-8");
}

/* How many bytes of valid UTF-8 fit in `width` columns, and how many columns they take. */
static size_t fitting_bytes(const char *text, size_t width, size_t *used)
{
	const uint8_t *at = (const uint8_t *)text;
	ucs4_t character;

	*used = 0;
	for (const uint8_t *next; (next = u8_next(&character, at)); at = next) {
		size_t columns = (size_t)MAX(uc_width(character, "UTF-8"), 0);

		if (*used + columns > width)
			break;
		*used += columns;
	}
	return (size_t)((const char *)at - text);
}

void terminal_paragraph(const struct terminal *terminal, enum ink ink, const char *label,
			const char *text)
{
	AUTO_FREE char *escaped = text_escape(span_of_text(text));
	size_t indent = strlen(label);
	size_t used;

	terminal_ink(terminal, ink);
	fputs(label, terminal->out);
	if (ink != INK_DIM)
		terminal_ink(terminal, INK_PLAIN);
	for (const char *rest = escaped; rest && *rest;) {
		size_t size = fitting_bytes(rest, terminal->width - indent, &used);
		const char *space = rest[size] ? memrchr(rest, ' ', size + 1) : NULL;

		if (space && space > rest)
			size = (size_t)(space - rest);
		fwrite(rest, 1, size, terminal->out);
		rest += size + strspn(rest + size, " ");
		if (*rest)
			fprintf(terminal->out, "\n%*s", (int)indent, "");
	}
	terminal_ink(terminal, INK_PLAIN);
	fputc('\n', terminal->out);
}

void terminal_heading(const struct terminal *terminal, const char *title, const char *detail)
{
	char label[64];

	snprintf(label, sizeof(label), "%s%s", title, *detail ? ": " : "");
	fputc('\n', terminal->out);
	terminal_paragraph(terminal, INK_BOLD, label, detail);
}

void cell_print(struct cell *cell, const char *format, ...)
{
	size_t size = strlen(cell->text);
	va_list args;

	va_start(args, format);
	vsnprintf(cell->text + size, sizeof(cell->text) - size, format, args);
	va_end(args);
}

/* NULL if it is empty. */
static char *cell_text(const struct column *column, const json_t *row)
{
	struct cell cell;

	cell.text[0] = '\0';
	column->format(&cell, column->key ? json_object_get(row, column->key) : row);
	return cell.text[0] ? text_escape(span_of_text(cell.text)) : NULL;
}

static size_t natural_width(const struct column *column, const json_t *rows, size_t count)
{
	size_t width = 0;

	for (size_t i = 0; i < count; i++) {
		AUTO_FREE char *text = cell_text(column, json_array_get(rows, i));

		if (text)
			width = MAX(width, MAX(width_of(text), strlen(column->title)));
	}
	return width;
}

/* How much wider than it needs to be a column is. */
static size_t slack_of(const struct column *column, size_t width)
{
	if (column->fit == FIT_NUMBER || width <= MAX(strlen(column->title), NARROWEST))
		return 0;
	return column->fit == FIT_ASIDE && width > ASIDE_WIDTH ? 8 * width : width;
}

static void fit_widths(const struct terminal *terminal, const struct column *columns,
		       size_t *widths)
{
	size_t total = 0;

	for (size_t i = 0; columns[i].title; i++)
		total += widths[i] ? widths[i] + GAP : 0;
	for (; total > terminal->width; total--) {
		size_t widest = 0;

		for (size_t i = 1; columns[i].title; i++)
			if (slack_of(&columns[i], widths[i]) >
			    slack_of(&columns[widest], widths[widest]))
				widest = i;
		if (!slack_of(&columns[widest], widths[widest]))
			break;
		widths[widest]--;
	}
}

/* Returns the columns that it took. */
static size_t print_cut(FILE *out, const char *text, size_t width, enum column_fit fit)
{
	size_t whole = width_of(text);
	size_t used;

	if (whole <= width) {
		fputs(text, out);
		return whole;
	}
	if (fit != FIT_KEEP_END) {
		fwrite(text, 1, fitting_bytes(text, width - 1, &used), out);
		fputs("…", out);
		return used + 1;
	}
	/* A wide character at the cut goes too. */
	size_t skipped = fitting_bytes(text, whole - width + 1, &used);
	if (whole - used >= width)
		skipped = fitting_bytes(text, whole - width + 2, &used);
	fprintf(out, "…%s", text + skipped);
	return whole - used + 1;
}

/* Without a row, the titles. */
static void print_row(FILE *out, const struct column *columns, const size_t *widths,
		      const json_t *row)
{
	size_t owed = 0;

	for (size_t i = 0; columns[i].title; i++) {
		AUTO_FREE char *own = row && widths[i] ? cell_text(&columns[i], row) : NULL;
		const char *text = row ? own ? own : "-" : columns[i].title;

		if (!widths[i])
			continue;
		if (own && columns[i].shorten && width_of(own) > widths[i])
			columns[i].shorten(own, widths[i]);

		size_t lead = columns[i].fit == FIT_NUMBER ? widths[i] - width_of(text) : 0;
		fprintf(out, "%*s", (int)(owed + GAP + lead), "");
		owed = widths[i] - lead - print_cut(out, text, widths[i], columns[i].fit);
	}
}

void terminal_table(const struct terminal *terminal, const struct column *columns,
		    const json_t *rows, size_t most)
{
	size_t count = MIN(json_array_size(rows), most);
	size_t widths[MOST_COLUMNS] = { 0 };

	for (size_t i = 0; columns[i].title; i++)
		widths[i] = natural_width(&columns[i], rows, count);
	fit_widths(terminal, columns, widths);
	terminal_ink(terminal, INK_DIM);
	print_row(terminal->out, columns, widths, NULL);
	terminal_ink(terminal, INK_PLAIN);
	fputc('\n', terminal->out);
	for (size_t i = 0; i < count; i++) {
		print_row(terminal->out, columns, widths, json_array_get(rows, i));
		fputc('\n', terminal->out);
	}
}
