/* What the tests of linux.inode_file_map ask of a trace. */
#pragma once

#include <sys/types.h>

#include "inode/inode.h"
#include "tests/support/trace_file.h"

/* As stat() has it. Links are not followed. */
struct inode_key key_of(const char *path);
/* The working directory joined with `relative`. */
const char *here(const char *relative);

/* The inode's paths in the trace's order, one to a line, without those that repeat the last. */
const char *paths_of(const struct trace_file *trace, struct inode_key key);
/* How many different paths match the shell pattern. */
size_t count_paths(const struct trace_file *trace, const char *pattern);

/* The file's inode has this one path, which is given relative to the working directory. */
#define assert_named(trace, relative) assert_paths(trace, key_of(relative), relative)
#define assert_paths(trace, key, relative) \
	ck_assert_str_eq(paths_of(trace, key), test_format("%s\n", here(relative)))
