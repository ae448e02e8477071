/* tracetap.cgroups: the cgroup of each thread that kernel events mention, and CPU throttling. */
#pragma once

#include "trace/source.h"

extern const struct source_type cgroups_source_type;
