/* Reading the text files of /proc and /sys, relative to a directory descriptor. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/directory.h"

#define SYSFS_CPUS "sys/devices/system/cpu"

/* A new string, or NULL. */
char *files_read(int dir, const char *path);
/* One line, without its newline. */
bool files_read_line(int dir, const char *path, char *text, size_t size);
bool files_read_number(int dir, const char *path, int64_t *value);

/* Visits, in natural order, each directory under `path` whose name matches the shell pattern. */
void files_for_each(int dir, const char *path, const char *pattern, directory_visitor visit,
		    void *context);

/* These cut up their text in place, and return NULL at its end. */
static inline char *take_line(char **rest)
{
	return *rest ? strtok_r(NULL, "\n", rest) : NULL;
}

static inline char *take_word(char **rest)
{
	return *rest ? strtok_r(NULL, " \t", rest) : NULL;
}

/* Returns how many words were stored. */
size_t take_words(char **rest, char **words, size_t most);
