/*
 * A hash map from byte keys to values of one size, in insertion order. A value keeps its address
 * until it is removed. Struct keys must have no padding.
 */
#pragma once

#include "base/span.h"

struct map {
	struct map_entry *entries;
	size_t value_size;
};

#define MAP_OF(type) ((struct map){ .value_size = sizeof(type) })

void *map_find(const struct map *map, const void *key, size_t key_size);
/* The key's value, zeroed if it is new. NULL: out of memory. `added` may be NULL. */
void *map_put(struct map *map, const void *key, size_t key_size, bool *added);
void map_remove(struct map *map, void *value);
/* `release`, which may be NULL, frees what each value owns. */
void map_clear(struct map *map, void (*release)(void *value));
size_t map_count(const struct map *map);
/* The map's copy of the key. A NUL follows it. */
struct span map_key(const void *value);

/* Moves a value to the end of the order, which makes map_first the least recently used. */
void map_touch(struct map *map, void *value);
void *map_first(const struct map *map);
void *map_next(const void *value); /* NULL gives NULL */

/* The body may remove the current value. */
#define MAP_FOR_EACH(type, value, map)                                             \
	/* NOLINTNEXTLINE(bugprone-macro-parentheses) */                           \
	for (type *value = map_first(map), *value##_next = map_next(value); value; \
	     (value) = value##_next, value##_next = map_next(value))
