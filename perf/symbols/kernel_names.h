/*
 * The names of kernel functions. Listing them all costs the kernel more than the rest of a short
 * profile does, so it is asked for one at a time where it allows that.
 */
#pragma once

#include "perf/symbols/symbol_table.h"

struct kernel_names;

struct kernel_names *kernel_names_new(void);	    /* NULL: out of memory */
void kernel_names_free(struct kernel_names *names); /* NULL is fine */

bool kernel_names_find(struct kernel_names *names, uint64_t address, char name[SYMBOL_MOST_NAME]);
/* Whether the kernel gives none at all. */
bool kernel_names_are_hidden(const struct kernel_names *names);
