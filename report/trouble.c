#include "report/trouble.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/units.h"

void trouble_refuse(struct trouble *trouble, int code, const char *format, ...)
{
	va_list args;

	if (trouble->failure.code)
		return;
	trouble->failure.code = code;
	va_start(args, format);
	vsnprintf(trouble->failure.text, sizeof(trouble->failure.text), format, args);
	va_end(args);
}

bool trouble_check_memory(struct trouble *trouble, bool succeeded)
{
	if (!succeeded && !trouble->failure.code)
		error_no_memory(&trouble->failure);
	return succeeded;
}

bool trouble_has_room(struct trouble *trouble, size_t count, size_t limit, const char *what)
{
	if (count < limit)
		return true;
	if (trouble->last_full != what)
		notes_add(&trouble->warnings, NOTE_SHORTFALL,
			  "the trace has more than %s %s; the rest are left out",
			  units_count(limit).text, what);
	trouble->last_full = what;
	return false;
}

void *trouble_put(struct trouble *trouble, struct map *map, struct span key, size_t limit,
		  const char *what)
{
	void *value = map_find(map, key.data, key.size);

	if (value || !trouble_has_room(trouble, map_count(map), limit, what))
		return value;
	value = map_put(map, key.data, key.size, NULL);
	trouble_check_memory(trouble, value);
	return value;
}
