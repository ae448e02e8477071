#include "report/diagnostics.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/units.h"

void diagnostics_refuse(struct diagnostics *diagnostics, int code, const char *format, ...)
{
	va_list args;

	if (diagnostics->failure.code)
		return;
	diagnostics->failure.code = code;
	va_start(args, format);
	vsnprintf(diagnostics->failure.text, sizeof(diagnostics->failure.text), format, args);
	va_end(args);
}

bool diagnostics_check_memory(struct diagnostics *diagnostics, bool succeeded)
{
	if (!succeeded && !diagnostics->failure.code)
		error_no_memory(&diagnostics->failure);
	return succeeded;
}

bool diagnostics_has_room(struct diagnostics *diagnostics, size_t count, size_t limit,
			  const char *what)
{
	if (count < limit)
		return true;
	if (diagnostics->last_full != what)
		notes_add(&diagnostics->warnings, NOTE_SHORTFALL,
			  "the trace has more than %s %s; the rest are left out",
			  units_count(limit).text, what);
	diagnostics->last_full = what;
	return false;
}

void *diagnostics_put(struct diagnostics *diagnostics, struct map *map, struct span key,
		      size_t limit, const char *what)
{
	void *value = map_find(map, key.data, key.size);

	if (value || !diagnostics_has_room(diagnostics, map_count(map), limit, what))
		return value;
	value = map_put(map, key.data, key.size, NULL);
	diagnostics_check_memory(diagnostics, value);
	return value;
}
