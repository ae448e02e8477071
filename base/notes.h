/*
 * What the user should be told that is no failure. Each text counts once, is shown as it arrives,
 * and is kept for the trace. For the loop's thread only.
 */
#pragma once

#include <stdbool.h>

#include "base/macros.h"
#include "base/map.h"

enum note_kind {
	NOTE_REMARK,	/* a line of the summary */
	NOTE_WARNING,	/* worth knowing, but the trace holds all that was asked for */
	NOTE_SHORTFALL, /* something asked for is absent or was lost: --strict exits 3 */
};

struct note {
	enum note_kind kind;
};

struct notes {
	void (*show)(void *context, enum note_kind kind, const char *text); /* may be NULL */
	void *context;
	struct map kept; /* of struct note, keyed by the unescaped text */
	bool has_shortfall;
};

#define NOTES_INIT ((struct notes){ .kept = MAP_OF(struct note) })

void notes_add(struct notes *notes, enum note_kind kind, const char *format, ...) PRINTF_LIKE(3, 4);
void notes_clear(struct notes *notes);

static inline const char *note_text(const struct note *note)
{
	return (const char *)map_key(note).data;
}
