/* linux.process_stats: names for processes and threads, and their counters. */
#pragma once

#include "trace/source.h"

extern const struct source_type procstats_source_type;

/* The type's create hook, for a /proc that is somewhere else. */
struct source *procstats_create_at(const struct source_env *env, const char *proc_root,
				   struct error *err);
