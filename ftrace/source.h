/* linux.ftrace: kernel events and markers. linux.frozen_ftrace: what an instance holds already. */
#pragma once

#include "trace/source.h"

extern const struct source_type ftrace_source_type;
extern const struct source_type frozen_ftrace_source_type;
