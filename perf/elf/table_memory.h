/* One limit on the memory of all tables whose size a file dictates. Any thread may call these. */
#pragma once

#include <stddef.h>

/* NULL: the table is too large by itself, or beside the others. */
void *table_memory_take(size_t count, size_t item_size);
/* Gives back the end of a table, which may move. */
void *table_memory_trim(void *table, size_t size);
void table_memory_release(void *table); /* NULL is fine */
