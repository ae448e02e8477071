/* Listing directories. Patterns are the shell's, so "*" leaves out names that start with a dot. */
#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/types.h>

/* NULL, with errno set, if it cannot be opened. Close it with AUTO_DIR. */
DIR *directory_open(int dir_fd, const char *path);
/* The next entry that matches. NULL at the end, and for a listing that is NULL. */
const struct dirent *directory_next(DIR *listing, const char *pattern);

/* Visits the matching names in natural order, cpu2 before cpu10. The fd is that of `path`. */
typedef void (*directory_visitor)(void *context, int dir_fd, const char *name);
void directory_visit_sorted(int dir_fd, const char *path, const char *pattern,
			    directory_visitor visit, void *context);

/* An entry as the kernel lists it. */
struct directory_record {
	uint64_t d_ino;
	int64_t d_off;
	uint16_t d_reclen;
	uint8_t d_type;
	char d_name[];
};

/* Fills `batch` with records, for callers that must know when and how far the kernel has read. */
ssize_t directory_read_batch(int fd, uint64_t *batch, size_t size);
