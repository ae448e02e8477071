#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <unistr.h>

#include "base/macros.h"

#define LONGEST_NAME 128

static bool is_control(ucs4_t character)
{
	bool reorders = (character >= 0x202a && character <= 0x202e) ||
			(character >= 0x2066 && character <= 0x2069);

	return character < 0x20 || (character >= 0x7f && character < 0xa0) || reorders;
}

static size_t printable_prefix(const uint8_t *data, size_t size)
{
	size_t at = 0;

	while (at < size) {
		ucs4_t character;
		int length = u8_mbtoucr(&character, data + at, size - at);

		if (length < 0 || is_control(character))
			break;
		at += length;
	}
	return at;
}

void text_print_escaped(FILE *out, struct span text)
{
	for (size_t at = 0; at < text.size;) {
		size_t run = printable_prefix(text.data + at, text.size - at);

		fwrite(text.data + at, 1, run, out);
		at += run;
		if (at < text.size)
			fprintf(out, "\\x%02x", text.data[at++]);
	}
}

char *text_escape(struct span text)
{
	char *escaped = NULL;
	size_t size;
	FILE *out = open_memstream(&escaped, &size);

	if (!out)
		return NULL;
	text_print_escaped(out, text);
	if (fclose(out) != 0) {
		free(escaped);
		return NULL;
	}
	return escaped;
}

/* Insertions, deletions, replacements and swaps of neighbours, ignoring case. */
static size_t edit_distance(const char *a, size_t a_size, const char *b, size_t b_size)
{
	size_t rows[3][LONGEST_NAME + 1] = { 0 };

	for (size_t j = 0; j <= b_size; j++)
		rows[0][j] = j;
	for (size_t i = 1; i <= a_size; i++) {
		size_t *row = rows[i % 3];
		const size_t *above = rows[(i + 2) % 3];

		row[0] = i;
		for (size_t j = 1; j <= b_size; j++) {
			bool differs = tolower((uint8_t)a[i - 1]) != tolower((uint8_t)b[j - 1]);

			row[j] = MIN(MIN(above[j], row[j - 1]) + 1, above[j - 1] + differs);
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				row[j] = MIN(row[j], rows[(i + 1) % 3][j - 2] + 1);
		}
	}
	return rows[a_size % 3][b_size];
}

bool suggestion_offer(struct suggestion *suggestion, const char *name)
{
	size_t typed_size = strnlen(suggestion->typed, LONGEST_NAME + 1);
	size_t name_size = strnlen(name, LONGEST_NAME + 1);

	if (typed_size > LONGEST_NAME || name_size > LONGEST_NAME)
		return false;
	size_t distance = edit_distance(suggestion->typed, typed_size, name, name_size);
	if (distance > MAX(typed_size, name_size) / 3 + 1 ||
	    (suggestion->best && distance >= suggestion->distance))
		return false;
	suggestion->best = name;
	suggestion->distance = distance;
	return true;
}
