/* The names that a JIT compiler lists in perf-PID.map, which grows while its process runs. */
#pragma once

#include <sys/types.h>

#include "perf/symbols/symbol_table.h"

struct perf_map;

/*
 * Takes over `dir_fd`, the process's /tmp. `pid` is its number as it sees it. Only a file of
 * `owner` or of root is believed. NULL: out of memory.
 */
struct perf_map *perf_map_new(int dir_fd, int32_t pid, uid_t owner);
void perf_map_free(struct perf_map *map); /* NULL is fine */

/* Reads what has been added to the file. */
void perf_map_update(struct perf_map *map);
/* Of the lines that cover `address`, the latest counts. */
bool perf_map_find(const struct perf_map *map, uint64_t address, char name[SYMBOL_MOST_NAME]);
