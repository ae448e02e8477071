/* linux.ftrace: kernel events and markers. */
#pragma once

#include "trace/source.h"

extern const struct source_type ftrace_source_type;
