/* The times that a trace's events cover, gathered before their clocks can be related. */
#pragma once

#include "report/read/clock_map.h"

struct coverage {
	struct clock_map *clocks;
	struct map by_clock;
	struct clock_time latest;
};

void coverage_init(struct coverage *coverage, struct clock_map *clocks);
void coverage_clear(struct coverage *coverage);
void coverage_add(struct coverage *coverage, uint32_t clock, struct period period, bool is_kernel);
/* Of the kernel's events or of the others, in the trace's clock. */
struct period coverage_period(const struct coverage *coverage, bool is_kernel);
