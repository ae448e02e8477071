#include "producers/service.h"

#include <stdarg.h>

#define MOST_NOTES 50

void service_note(struct service *service, enum note_kind kind, const char *format, ...)
{
	struct notes *notes = service->source.env->notes;
	size_t count_before = map_count(&notes->kept);
	char text[KIB] = "further warnings about programs are left out";
	va_list args;

	if (service->note_count < MOST_NOTES) {
		va_start(args, format);
		vsnprintf(text, sizeof(text), format, args);
		va_end(args);
	}
	notes_add(notes, kind, "%s", text);
	service->note_count += map_count(&notes->kept) - count_before;
}
