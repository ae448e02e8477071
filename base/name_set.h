/* A set of names, in the order of their arrival. All zero is an empty one. */
#pragma once

#include "base/map.h"

struct name_set {
	struct map map;
	size_t unnamed; /* added when memory was short */
};

/* Copies the name. False: out of memory; name_set_brief still counts it. */
bool name_set_add(struct name_set *set, const char *name);
bool name_set_has(const struct name_set *set, const char *name);
void name_set_clear(struct name_set *set);

static inline size_t name_set_count(const struct name_set *set)
{
	return map_count(&set->map);
}

/* The map's values are empty, so each has the address of its key. */
#define NAME_SET_FOR_EACH(name, set) MAP_FOR_EACH(char, name, &(set)->map)

/* A new array that borrows the names and ends with NULL. NULL: out of memory. */
char **name_set_array(const struct name_set *set);

struct name_set_text {
	char text[400];
};

/* "a, b, c and 5 more" */
struct name_set_text name_set_brief(const struct name_set *set, size_t most);
