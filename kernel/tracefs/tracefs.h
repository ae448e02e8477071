/* The tracefs filesystem, reached through directory fds. Failures without `err` are -errno. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/error.h"

/*
 * An fd of its top directory. If it is not mounted, the fd is that of a mount which nobody else
 * sees and which ends with the fd. ENODEV: the kernel has none. EPERM: we may not use it.
 */
int tracefs_open_top(struct error *err);

/* Returned by value, so that tracefs_path(...).text can stand in a call. */
struct tracefs_path {
	char text[3 * NAME_MAX];
};

struct tracefs_path tracefs_path(const char *format, ...) PRINTF_LIKE(1, 2);

int tracefs_open_dir(int dir, const char *path);
bool tracefs_has(int dir, const char *path);
/* Replaces a file's value, which empties a list first. */
int tracefs_set(int dir, const char *path, const char *value);
/* Adds to a list, or gives one command. */
int tracefs_add(int dir, const char *path, const char *value);
/* What tracefs_set would need to bring the present value back, on one line. The caller frees it. */
int tracefs_get(int dir, const char *path, char **value);
bool tracefs_is(int dir, const char *path, const char *value);

/* Whether `name` is not empty, holds only letters, digits and `extra`, and is no "." or "..". */
bool tracefs_is_name(const char *name, const char *extra);

/*
 * Shows each event that can be enabled and matches the two shell patterns. Stops at a negative
 * result, and returns it.
 */
typedef int (*tracefs_event_fn)(void *context, const char *group, const char *name);
int tracefs_each_event(int dir, const char *groups, const char *names, tracefs_event_fn visit,
		       void *context);

/* Whether a pipe is ready only at buffer_percent, and whether it then always wakes its reader. */
bool tracefs_poll_heeds_percent(void);
bool tracefs_poll_is_reliable(void);

/* The kernel's reason for refusing what was `written` to `path`; else the text of `code`. */
struct tracefs_path tracefs_complaint(int dir, const char *path, const char *written, int code);
