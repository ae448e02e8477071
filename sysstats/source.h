/* linux.sys_stats, which polls the machine's counters, and linux.system_info, which describes it.
 */
#pragma once

#include "trace/source.h"

extern const struct source_type sysstats_source_type;
extern const struct source_type sysinfo_source_type;

/* The types' create hooks, for a proc/ and sys/ that are under `root` instead of "/". */
struct source *sysstats_create_at(const struct source_env *env, const char *root,
				  struct error *err);
struct source *sysinfo_create_at(const struct source_env *env, const char *root, struct error *err);
