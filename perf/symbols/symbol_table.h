/* The functions of one ELF file, from whichever of its symbol tables and debug files exist. */
#pragma once

#include "perf/elf/elf_file.h"

#define SYMBOL_MOST_NAME 1024 /* with the NUL; longer names are cut */

struct symbol_table;

/* Where to look for a file's debug file. */
struct debug_search {
	const char *path; /* of the file, as its process saw it */
	const char *root; /* of that process; the recorder's own is tried too */
};

/* `file` must outlive the table. NULL: out of memory. */
struct symbol_table *symbol_table_read(const struct elf_file *file, struct debug_search search);
void symbol_table_free(struct symbol_table *table); /* NULL is fine */

/* The name, still mangled, of the function that holds `address`. False: none does. */
bool symbol_table_find(const struct symbol_table *table, uint64_t address,
		       char name[SYMBOL_MOST_NAME]);

/* Shows every function, and stops early at a false. */
typedef bool (*symbol_visitor)(void *context, const char *name, uint64_t address, bool is_indirect);
void symbol_table_visit(const struct symbol_table *table, symbol_visitor visit, void *context);
