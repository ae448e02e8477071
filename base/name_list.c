#include "base/name_list.h"

#include <string.h>

#include "base/cleanup.h"

void names_add(struct names *names, const char *name)
{
	for (size_t i = 0; i < names->list.count; i++)
		if (strcmp(names->list.items[i], name) == 0)
			return;
	char *copy = strdup(name);
	if (copy && !ARRAY_PUSH(&names->list, copy))
		free(copy);
}

void names_clear(struct names *names)
{
	for (size_t i = 0; i < names->list.count; i++)
		free(names->list.items[i]);
	free(names->list.items);
	*names = (struct names){ 0 };
}

struct names_text names_brief(const struct names *names, size_t most)
{
	struct names_text brief = { "" };
	size_t used = 0;
	size_t shown = 0;

	/* The margin holds one more name and the ending. */
	for (; shown < names->list.count && shown < most && used + 128 < sizeof(brief.text);
	     shown++)
		used += snprintf(brief.text + used, sizeof(brief.text) - used, "%s%.80s",
				 shown ? ", " : "", names->list.items[shown]);
	if (shown < names->list.count)
		snprintf(brief.text + used, sizeof(brief.text) - used, " and %zu more",
			 names->list.count - shown);
	return brief;
}
