/* What the live tests of the command line and of configs share. */
#pragma once

#include "tests/live/serials.h"

/* An event that hardly ever fires keeps traces small. */
#define CLI_QUIET "oom/mark_victim"

/* The last packet of the trace at `path` that has this field; it must be there. */
#define CLI_FIND(path, field)                                        \
	({                                                           \
		const struct trace_file *trace_ = trace_load(path);  \
		const TracePacket *found_ = NULL;                    \
		TRACE_FOR_EACH(packet_, trace_)                      \
			found_ = packet_->field ? packet_ : found_;  \
		ck_assert_msg(found_, "%s has no %s", path, #field); \
		found_->field;                                       \
	})
