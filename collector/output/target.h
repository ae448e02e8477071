/*
 * The place one trace goes to. A regular file is written under a temporary name and renamed, so an
 * existing one is untouched until then and the new one has mode 0600. All of this may block.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define TARGET_PARTIAL_SUFFIX ".partial"

struct target {
	char path[PATH_MAX]; /* absolute, or a description if is_direct */
	char temporary[PATH_MAX];
	int fd;
	bool is_direct; /* stdout, a pipe, a device or a passed fd: already open, never renamed */
	bool no_clobber;
	bool was_tried; /* its directory did exist, and is made again if it has gone */
	bool was_truncated;
	bool is_in_memory; /* on tmpfs or ramfs, as target_prepare found */
};

#define TARGET_INIT ((struct target){ .fd = -1 })

/* Checks that `path` ("-" is stdout) can be written, and leaves a file there as it is. */
int target_prepare(struct target *target, const char *path, bool no_clobber, struct error *err);
/* Makes the directories above `path` that are missing. */
void target_make_directories(const char *path);
/* Takes over `fd`. */
void target_adopt(struct target *target, int fd, const char *description);
/* Makes `fd` valid. */
int target_open(struct target *target, struct error *err);
/* Gives the file its name. Writing may go on. */
int target_publish(struct target *target, struct error *err);
/* Has the name that the file now has reach the disk. */
void target_sync_name(const struct target *target);
/* Fails if another program has made the file shorter than `size`. */
int target_check_size(struct target *target, uint64_t size, struct error *err);
/*
 * Publishes a finished file, whose data reaches the disk before its name does. One that was deleted
 * or replaced meanwhile is saved again, and `path` follows one that was moved.
 */
int target_complete(struct target *target, struct error *err);
/* Closes. An unpublished file that holds something stays as PATH.partial if `keep`. Returns whether
 * `path` then names what was written. */
bool target_close(struct target *target, bool keep);
