/* Moves all of a buffer's pages into a CrashFile. */
#pragma once

#include "base/span.h"
#include "kernel/tracefs/tracefs.h"

/* The time of its oldest record, to a microsecond; UINT64_MAX if it has none. */
uint64_t page_copy_oldest_ns(struct tracefs_instance *dir);
/*
 * Writes the two encoded parts and then the pages to an empty file, and syncs it. No page is read
 * before the disk has room for all, and the file is still empty if it has not.
 */
int page_copy(struct tracefs_instance *dir, struct span context, struct span names, int fd,
	      struct error *err);
