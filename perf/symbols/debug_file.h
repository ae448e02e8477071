/* Finds the symbols that were stripped from a file. */
#pragma once

#include "perf/elf/elf_file.h"

/*
 * By build id, by .gnu_debuglink, or in the file's own MiniDebugInfo. `path` is the file's below
 * `root`, which is searched before our own. NULL: there is none that matches.
 */
struct elf_file *debug_file_find(const struct elf_file *file, const char *path, const char *root);
void debug_file_free(struct elf_file *debug_file); /* NULL is fine */
