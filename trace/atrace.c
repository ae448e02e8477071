#include "trace/atrace.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/macros.h"

#define VENDOR_FILE "/vendor/etc/atrace/atrace_categories.txt"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.*"

static const char built_in[] =
#include "protos/atrace_categories.inc"
	;

static const char *table;

/* Copies the text before the next of `ends`, and returns what follows that separator. */
static const char *take_word(const char *from, const char *ends, char *word, size_t size)
{
	size_t length = strcspn(from, ends);

	snprintf(word, size, "%.*s", (int)length, from);
	return from + length + 1;
}

static const char *next_line(const char *line)
{
	const char *end = strchrnul(line, '\n');

	return end + !!*end;
}

/* The line's one word, which is `parts` names with slashes between. Empty if it is not that. */
static struct span word_of(const char *line, int parts)
{
	const char *start = line + strspn(line, " \t");
	const char *end = start + strspn(start, NAME_CHARACTERS);

	if (parts == 2)
		end = end > start && *end == '/' && strspn(end + 1, NAME_CHARACTERS)
			      ? end + 1 + strspn(end + 1, NAME_CHARACTERS)
			      : start;
	return span_of(start, strchr("\n", end[strspn(end, " \t\r")]) ? end - start : 0);
}

static struct span category_of(const char *line)
{
	return strchr(" \t", *line) ? span_of(line, 0) : word_of(line, 1);
}

/* Ends a row whose own events, which are "-" for none, are still to be printed. */
static void print_events(FILE *out, struct span own, const char *name, const char *text)
{
	bool has_any = !span_is(own, "-");
	bool is_within = false;

	if (has_any)
		fwrite(own.data, 1, own.size, out);
	for (const char *line = text; *line; line = next_line(line)) {
		struct span event = word_of(line, 2);

		if (!strchr(" \t\r\n", *line)) {
			is_within = span_is(category_of(line), name);
		} else if (is_within && event.size) {
			fprintf(out, "%s%.*s", has_any ? " " : "", (int)event.size, event.data);
			has_any = true;
		}
	}
	fputs(has_any ? "\n" : "-\n", out);
}

static bool has_row(const char *rows, const char *name)
{
	for (; *rows; rows = next_line(rows))
		if (span_is(span_of(rows, strcspn(rows, "\t")), name))
			return true;
	return false;
}

void atrace_add_vendor_categories(const char *text)
{
	static char *merged;
	static size_t size;
	struct atrace_category category;

	table = built_in;
	free(TAKE(merged));

	FILE *out = open_memstream(&merged, &size);
	if (!out)
		return;
	text += strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
	for (const char *row = built_in; *row; row = next_line(row)) {
		const char *end = strchr(row, '\n');
		const char *events = (const char *)memrchr(row, '\t', end - row) + 1;

		take_word(row, "\t", category.name, sizeof(category.name));
		fwrite(row, 1, events - row, out);
		print_events(out, span_of(events, end - events), category.name, text);
	}
	for (const char *line = text; *line && fflush(out) == 0; line = next_line(line)) {
		struct span name = category_of(line);

		snprintf(category.name, sizeof(category.name), "%.*s", (int)name.size, name.data);
		if (!name.size || name.size >= sizeof(category.name) ||
		    has_row(merged, category.name))
			continue;
		fprintf(out, "%s\t-\tthe vendor's\t", category.name);
		print_events(out, span_of_text("-"), category.name, text);
	}

	bool is_whole = !ferror(out);
	if (fclose(out) == 0 && is_whole && merged)
		table = merged;
}

static const char *first_row(void)
{
	if (table)
		return table;

	AUTO_FREE char *text = NULL;

	table = built_in;
	if (file_read(AT_FDCWD, VENDOR_FILE, MIB, &text) > 0)
		atrace_add_vendor_categories(text);
	return table;
}

bool atrace_next_category(struct atrace_category *category)
{
	const char *at = category->next_row ?: first_row();
	char bit[4];

	if (!*at)
		return false;
	at = take_word(at, "\t", category->name, sizeof(category->name));
	at = take_word(at, "\t", bit, sizeof(bit));
	at = take_word(at, "\t", category->subject, sizeof(category->subject));
	category->tag_bit = bit[0] == '-' ? ATRACE_NO_TAG : atoi(bit);
	category->next_row = strchr(at, '\n') + 1;
	category->events = span_of(at, at[0] == '-' ? 0 : category->next_row - at);
	return true;
}

bool atrace_find_category(const char *name, struct atrace_category *category)
{
	*category = (struct atrace_category){ 0 };
	while (atrace_next_category(category))
		if (strcmp(category->name, name) == 0)
			return true;
	return false;
}

bool atrace_take_event(struct span *events, struct atrace_event *event)
{
	const char *first = (const char *)events->data;

	if (!events->size)
		return false;
	const char *rest = take_word(first, "/", event->group, sizeof(event->group));
	rest = take_word(rest, " \n", event->name, sizeof(event->name));
	*events = span_of(rest, events->size - (rest - first));
	return true;
}
