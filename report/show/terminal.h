/* Headings, paragraphs and tables that fit a terminal. All text is escaped on its way out. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "report/limits.h"

struct terminal {
	FILE *out;
	size_t width;
	bool has_colour;
};

enum ink {
	INK_PLAIN,
	INK_BOLD,
	INK_DIM,
	INK_RED,
	INK_GREEN,
	INK_YELLOW,
	INK_CYAN
};

void terminal_ink(const struct terminal *terminal, enum ink ink);
/* After an empty line. `detail` may be empty. */
void terminal_heading(const struct terminal *terminal, const char *title, const char *detail);
/* Wraps the text, and indents it past the label, which is ASCII. */
void terminal_paragraph(const struct terminal *terminal, enum ink ink, const char *label,
			const char *text);

struct cell {
	char text[LIMIT_NAME_LENGTH + 128];
};

void cell_print(struct cell *cell, const char *format, ...) PRINTF_LIKE(2, 3);

enum column_fit {
	FIT_NUMBER,	/* to the right, and never cut */
	FIT_KEEP_START, /* to the left, and cut at its end */
	FIT_KEEP_END,	/* to the left, and cut at its start */
	FIT_ASIDE,	/* like FIT_KEEP_START, but the first to be cut */
};

struct column {
	const char *title;
	/* Gets the row's member `key`, or the row if that is NULL. An empty cell shows as "-". */
	void (*format)(struct cell *cell, const json_t *value);
	const char *key;
	enum column_fit fit;
	/* May be NULL. Drops the least telling part of a text that is too wide, in place. */
	void (*shorten)(char *text, size_t width);
};

/* Shows the first `most` rows. `columns` ends with an empty one; those with no cells are left out.
 */
void terminal_table(const struct terminal *terminal, const struct column *columns,
		    const json_t *rows, size_t most);
