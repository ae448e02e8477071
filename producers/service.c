#include "producers/service.h"

#include <stdarg.h>

#define MOST_NOTES 50
#define MOST_STRAY_TRIGGERS 5

bool service_shares_buffer(const struct service *service, unsigned buffer)
{
	const struct source_env *env = service->source.env;
	bool is_shared = service->suppliers[buffer] > 1;

	for (size_t i = 0; !is_shared && i < env->entry_count; i++)
		is_shared = env->entries[i].is_built_in && env->entries[i].buffer == buffer;
	return is_shared;
}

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

void service_note_trigger(struct service *service, const char *producer_name, const char *name)
{
	struct notes *notes = service->source.env->notes;
	size_t count_before = map_count(&notes->kept);

	if (service->stray_trigger_count < MOST_STRAY_TRIGGERS)
		notes_add(notes, NOTE_REMARK,
			  "program '%s' fired trigger '%.200s', which did nothing here: it takes a "
			  "config with that name in its trigger_config",
			  producer_name, name);
	service->stray_trigger_count += map_count(&notes->kept) - count_before;
}
