/*
 * What went wrong with a trace. The first failure sticks, and ends the reading at the next packet
 * or event, so that the code in between need not hand it back.
 */
#pragma once

#include "base/error.h"
#include "base/notes.h"
#include "report/limits.h"
#include "report/progress.h"

struct diagnostics {
	struct error failure; /* its code is 0 while there is none */
	struct notes warnings;
	struct progress progress;
	const char *last_full; /* the table that was last warned of */
};

void diagnostics_refuse(struct diagnostics *diagnostics, int code, const char *format, ...)
	PRINTF_LIKE(3, 4);
/* Returns `succeeded`, after noting that memory ran out if it is false. */
bool diagnostics_check_memory(struct diagnostics *diagnostics, bool succeeded);
/* True if a table of `count` things, called `what`, may take another. Else it warns. */
bool diagnostics_has_room(struct diagnostics *diagnostics, size_t count, size_t limit,
			  const char *what);
/* map_put for a bounded table. NULL: it is full, or memory ran out. */
void *diagnostics_put(struct diagnostics *diagnostics, struct map *map, struct span key,
		      size_t limit, const char *what);

#define KEY_OF(variable) span_of(&(variable), sizeof(__typeof__(variable)))
