/* The name of an output does not choose its format. */
#pragma once

#include <string.h>

#include "base/notes.h"

/* Warns of a suffix that promises another. `path` may be NULL. */
static inline void output_name_check(const char *path, struct notes *notes)
{
	const char *suffix = path ? strrchr(path, '.') : NULL;

	if (suffix && strcasecmp(suffix, ".dat") == 0)
		notes_add(notes, NOTE_WARNING,
			  "%s will be a Perfetto trace, not a trace.dat; trace-cmd and KernelShark "
			  "cannot read it",
			  path);
	else if (suffix && (strcasecmp(suffix, ".html") == 0 || strcasecmp(suffix, ".htm") == 0))
		notes_add(notes, NOTE_WARNING,
			  "%s will be a Perfetto trace, not HTML; `tracetap report --html TRACE` "
			  "makes a page of one",
			  path);
}
