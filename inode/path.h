/* Absolute paths, as text. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* A new string, or NULL for want of memory. */
char *path_join(const char *directory, const char *name);
/* True for the directory itself too. */
bool path_is_under(const char *path, const char *directory);
/* Drops doubled and trailing slashes. */
void path_tidy(char *path);

/* Reads a link of /proc to an open file, without the mark that an unlinked file gets. */
bool path_read_link(int dir_fd, const char *link, char path[PATH_MAX], bool *is_unlinked);
