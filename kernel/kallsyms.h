/*
 * The names of kernel functions. The kernel takes tens of milliseconds to list them, so a thread
 * reads the list while the recording starts, and the first question waits for it.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/span.h"

#define KALLSYMS_MAX_NAME 255 /* longer names are cut */

struct kallsyms;

/* A file that is absent, or hides its addresses, gives an empty table. */
struct kallsyms *kallsyms_open(const char *path, struct error *err);
/* The same from a saved copy of that file. Nothing of `text` is kept. */
struct kallsyms *kallsyms_parse(struct span text, struct error *err);
void kallsyms_free(struct kallsyms *table); /* NULL is fine */

uint32_t kallsyms_count(struct kallsyms *table);
/* The length of the name of the function around `address`, or 0. Takes microseconds. */
size_t kallsyms_find(struct kallsyms *table, uint64_t address, char name[KALLSYMS_MAX_NAME]);
/* Whether it is in one of the functions that only wait, which the kernel's wchan passes over. */
bool kallsyms_is_scheduler(struct kallsyms *table, uint64_t address);
