/*
 * Control files of tracefs, through libtracefs. A `dir` is the library's handle of the top level or
 * of an instance, and is never NULL. Failures without `err` are -errno.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

struct tracefs_instance;

/*
 * The top level, which lasts as long as the process. If tracefs is not mounted, it is that of a
 * mount which nobody else sees. NULL with ENODEV: the kernel has none; with EPERM: we may not.
 */
struct tracefs_instance *tracefs_open_top(struct error *err);

/* Returned by value, so that tracefs_path(...).text can stand in a call. */
struct tracefs_path {
	char text[3 * NAME_MAX];
};

struct tracefs_path tracefs_path(const char *format, ...) PRINTF_LIKE(1, 2);

/* Adds O_CLOEXEC, which the library leaves out. */
int tracefs_open(struct tracefs_instance *dir, const char *path, int flags);
bool tracefs_has(struct tracefs_instance *dir, const char *path);
/* The whole file as a new string, and its length. */
ssize_t tracefs_read(struct tracefs_instance *dir, const char *path, char **text);
/* Replaces a file's value, which empties a list first. */
int tracefs_set(struct tracefs_instance *dir, const char *path, const char *value);
/* Adds to a list, or gives one command. */
int tracefs_add(struct tracefs_instance *dir, const char *path, const char *value);
/* What tracefs_set would need to bring the present value back, on one line. The caller frees it. */
int tracefs_get(struct tracefs_instance *dir, const char *path, char **value);
bool tracefs_is(struct tracefs_instance *dir, const char *path, const char *value);
/* The number that the file starts with; 0 if there is none. */
uint64_t tracefs_number(struct tracefs_instance *dir, const char *path);

/* Whether `name` is not empty, holds only letters, digits and `extra`, and is no "." or "..". */
bool tracefs_is_name(const char *name, const char *extra);

/*
 * Shows each event that can be enabled and matches the two shell patterns. Stops at a negative
 * result, and returns it.
 */
typedef int (*tracefs_event_fn)(void *context, const char *group, const char *name);
int tracefs_each_event(struct tracefs_instance *dir, const char *groups, const char *names,
		       tracefs_event_fn visit, void *context);

/* Whether a pipe is ready only at buffer_percent, and whether it then always wakes its reader. */
bool tracefs_poll_heeds_percent(void);
bool tracefs_poll_is_reliable(void);

/* The kernel's reason for refusing what was `written` to `path`; else the text of `code`. */
struct tracefs_path tracefs_complaint(struct tracefs_instance *dir, const char *path,
				      const char *written, int code);
