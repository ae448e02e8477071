#include "base/name_set.h"

#include <stdio.h>
#include <stdlib.h>

bool name_set_add(struct name_set *set, const char *name)
{
	bool is_kept = map_put(&set->map, name, strlen(name), NULL);

	set->unnamed += !is_kept;
	return is_kept;
}

bool name_set_has(const struct name_set *set, const char *name)
{
	return map_find(&set->map, name, strlen(name));
}

void name_set_clear(struct name_set *set)
{
	map_clear(&set->map, NULL);
	set->unnamed = 0;
}

char **name_set_array(const struct name_set *set)
{
	char **names = calloc(name_set_count(set) + 1, sizeof(*names));
	size_t count = 0;

	if (!names)
		return NULL;
	NAME_SET_FOR_EACH(name, set)
		names[count++] = name;
	return names;
}

struct name_set_text name_set_brief(const struct name_set *set, size_t most)
{
	struct name_set_text brief = { "" };
	size_t total = name_set_count(set) + set->unnamed;
	size_t used = 0;
	size_t shown = 0;

	NAME_SET_FOR_EACH(name, set) {
		/* The margin holds one more name and the ending. */
		if (shown == most || used + 128 >= sizeof(brief.text))
			break;
		used += snprintf(brief.text + used, sizeof(brief.text) - used, "%s%.80s",
				 shown++ ? ", " : "", name);
	}
	if (shown < total)
		snprintf(brief.text + used, sizeof(brief.text) - used,
			 shown ? " and %zu more" : "%zu names", total - shown);
	return brief;
}
