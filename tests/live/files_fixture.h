/* File systems of a test's own, and recordings of the files that it uses on them. */
#pragma once

#include "tests/inode/paths.h"
#include "tests/support/shell.h"
#include "tests/support/test.h"

#define TRACE "trace.pftrace"
/* Nothing is read from the kernel before the stop, so the files are closed by then. */
#define AT_STOP "drain_period_ms: 60000 "
#define AT_ONCE "drain_period_ms: 10 "

/* As test_need_kernel, but a second call stays in the namespace of a running recording. */
void files_need_kernel(void);
/* Mounts a new tmpfs, ext4, xfs or btrfs at the new directory `point`, or skips the test. */
void files_mount(const char *type, const char *point);
/* Skips unless fanotify can watch the file system at `point`. */
void files_need_fanotify(const char *point);
/* Empties the kernel's cache of names, so that file handles lead to no path. */
void files_forget_names(const char *point);

/* Causes one flock_lock_inode event, which every file system has. Creates the file if need be. */
void files_use(const char *path);
int files_use_and_hold(const char *path);
/* Uses the files PREFIX0, PREFIX1 and so on. */
void files_use_many(const char *prefix, int count);

/* A config with those events of this process alone, and these additions to its two sources. */
const char *files_config(const char *ftrace_settings, const char *inode_settings);
struct job files_record(const char *ftrace_settings, const char *inode_settings);
/* Takes snapshots until one has these paths, since a busy machine may need several passes. */
void files_await_paths(const char *pattern, size_t count);
/* Stops the recording and loads its trace. `summary` may be NULL. */
struct trace_file *files_stop(struct job *recording, const char **summary);
