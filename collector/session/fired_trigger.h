/* One request of a trigger, as the trace tells of it. */
#pragma once

#include "trace/duration_rule.h"

struct fired_trigger {
	uint64_t time_ns;
	char name[256], producer_name[128];
	uint32_t uid, stop_delay_ms;
	struct slow_subject subject;
};
