/* Whole-file reads and writes, and where temporary files go. Failures are -errno. */
#pragma once

#include <fcntl.h>
#include <sys/types.h>

/* Reads up to size - 1 bytes of a small file and adds a NUL. Returns the length. */
ssize_t file_read_into(int dir_fd, const char *path, char *text, size_t size);
/* Reads to the end, into a new NUL-terminated string. Returns the length; -EFBIG past `limit`. */
ssize_t file_read_all(int fd, size_t limit, char **text);
ssize_t file_read(int dir_fd, const char *path, size_t limit, char **text);
int file_write_all(int fd, const void *data, size_t size);

/* What follows the last slash. */
const char *file_name_of(const char *path);
/* $TMPDIR, or /tmp if that is unset or empty. */
const char *file_temporary_directory(void);
