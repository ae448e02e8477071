/* The machine's counters (linux.sys_stats), batteries (linux.sysfs_power) and linux.system_info. */
#pragma once

#include "trace/source.h"

extern const struct source_type sysstats_source_type;
extern const struct source_type power_source_type;
extern const struct source_type sysinfo_source_type;

/* The types' create hooks, for a proc/ and sys/ that are under `root` instead of "/". */
struct source *sysstats_create_at(const struct source_env *env, const char *root,
				  struct error *err);
struct source *power_create_at(const struct source_env *env, const char *root, struct error *err);
struct source *sysinfo_create_at(const struct source_env *env, const char *root, struct error *err);
