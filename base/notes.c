#include "base/notes.h"

#include <stdarg.h>
#include <stdio.h>

/* Producers can cause notes, so their number needs a bound. */
#define MOST_NOTES 500

void notes_add(struct notes *notes, enum note_kind kind, const char *format, ...)
{
	char text[2 * KIB] = "further warnings are left out";
	va_list args;

	notes->has_shortfall |= kind == NOTE_SHORTFALL;
	if (kind == NOTE_REMARK || map_count(&notes->kept) < MOST_NOTES) {
		va_start(args, format);
		vsnprintf(text, sizeof(text), format, args);
		va_end(args);
	}

	bool added;
	struct note *note = map_put(&notes->kept, text, strlen(text), &added);
	if (note)
		note->kind = kind;
	if (added && notes->show)
		notes->show(notes->context, kind, text);
}

void notes_clear(struct notes *notes)
{
	map_clear(&notes->kept, NULL);
	notes->has_shortfall = false;
}
