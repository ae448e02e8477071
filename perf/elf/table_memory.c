#include "perf/elf/table_memory.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/macros.h"

#define MOST_FOR_ONE (48 * MIB)
/* Large tables stop short of the limit, so that they cannot cost ordinary files their names. */
#define LARGE_TABLE (2 * MIB)
#define MOST_WITH_LARGE (128 * MIB)
#define MOST_FOR_ALL (256 * MIB)

struct counted_table {
	size_t size;
	alignas(uint64_t) char bytes[];
};

static atomic_size_t total;

void *table_memory_take(size_t count, size_t item_size)
{
	if (count > MOST_FOR_ONE / item_size)
		return NULL;

	size_t size = count * item_size;
	size_t limit = size > LARGE_TABLE ? MOST_WITH_LARGE : MOST_FOR_ALL;
	struct counted_table *table = total + size > limit ? NULL : malloc(sizeof(*table) + size);
	if (!table)
		return NULL;
	table->size = size;
	total += size;
	return table->bytes;
}

void *table_memory_trim(void *table, size_t size)
{
	struct counted_table *trimmed =
		realloc(CONTAINER_OF(table, struct counted_table, bytes), sizeof(*trimmed) + size);

	if (!trimmed)
		return table;
	total -= trimmed->size - size;
	trimmed->size = size;
	return trimmed->bytes;
}

void table_memory_release(void *table)
{
	if (!table)
		return;
	struct counted_table *counted = CONTAINER_OF(table, struct counted_table, bytes);
	total -= counted->size;
	free(counted);
}
