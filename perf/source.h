/* linux.perf: counters, and call stacks on and off the CPU. */
#pragma once

#include "trace/source.h"

extern const struct source_type perf_source_type;
