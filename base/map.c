#include "base/map.h"

#include <stdalign.h>
#include <stdlib.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#include "base/macros.h"

struct map_entry {
	UT_hash_handle hh;
	alignas(uint64_t) uint8_t value[]; /* then the key and a NUL */
};

static struct map_entry *entry_of(const void *value)
{
	return CONTAINER_OF(value, struct map_entry, value);
}

static void *value_of(struct map_entry *entry)
{
	return entry ? entry->value : NULL;
}

void *map_find(const struct map *map, const void *key, size_t key_size)
{
	struct map_entry *entry;

	HASH_FIND(hh, map->entries, key_size ? key : "", key_size, entry);
	return value_of(entry);
}

void *map_put(struct map *map, const void *key, size_t key_size, bool *added)
{
	void *value = map_find(map, key, key_size);

	if (added)
		*added = !value;
	if (value)
		return value;

	struct map_entry *entry = calloc(1, sizeof(*entry) + map->value_size + key_size + 1);
	if (!entry)
		return NULL;
	uint8_t *own_key = memcpy(entry->value + map->value_size, key_size ? key : "", key_size);
	HASH_ADD_KEYPTR(hh, map->entries, own_key, key_size, entry);
	if (!entry->hh.tbl) {
		free(entry);
		return NULL;
	}
	return entry->value;
}

void map_remove(struct map *map, void *value)
{
	struct map_entry *entry = entry_of(value);

	HASH_DEL(map->entries, entry);
	free(entry);
}

void map_clear(struct map *map, void (*release)(void *value))
{
	struct map_entry *entry = map->entries;

	HASH_CLEAR(hh, map->entries);
	while (entry) {
		struct map_entry *next = entry->hh.next;

		if (release)
			release(entry->value);
		free(entry);
		entry = next;
	}
}

size_t map_count(const struct map *map)
{
	return HASH_COUNT(map->entries);
}

struct span map_key(const void *value)
{
	return span_of(entry_of(value)->hh.key, entry_of(value)->hh.keylen);
}

/* Relinks the order alone: deleting and adding again would rehash, and could fail. */
void map_touch(struct map *map, void *value)
{
	struct map_entry *entry = entry_of(value);
	struct map_entry *previous = entry->hh.prev;
	struct map_entry *next = entry->hh.next;

	if (!next)
		return;
	next->hh.prev = previous;
	if (previous)
		previous->hh.next = next;
	else
		map->entries = next;
	HASH_APPEND_LIST(hh, map->entries, entry);
}

void *map_first(const struct map *map)
{
	return value_of(map->entries);
}

void *map_next(const void *value)
{
	return value ? value_of(entry_of(value)->hh.next) : NULL;
}
