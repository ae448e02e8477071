#include "report/read/coverage.h"

struct clock_periods {
	uint32_t clock;
	bool is_set;
	struct period kernel, other;
};

void coverage_init(struct coverage *coverage, struct clock_map *clocks)
{
	*coverage = (struct coverage){ clocks, MAP_OF(struct clock_periods) };
}

void coverage_clear(struct coverage *coverage)
{
	map_clear(&coverage->by_clock, NULL);
}

void coverage_add(struct coverage *coverage, uint32_t clock, struct period period, bool is_kernel)
{
	struct clock_periods *periods =
		diagnostics_put(coverage->clocks->diagnostics, &coverage->by_clock, KEY_OF(clock),
				LIMIT_CLOCKS, "clocks");

	if (!periods)
		return;
	if (!periods->is_set)
		*periods = (struct clock_periods){ clock, true, NO_PERIOD, NO_PERIOD };
	period_widen(is_kernel ? &periods->kernel : &periods->other, period);
	if (period.last > coverage->latest.time)
		coverage->latest = (struct clock_time){ clock, period.last };
}

struct period coverage_period(const struct coverage *coverage, bool is_kernel)
{
	struct period all = NO_PERIOD;

	MAP_FOR_EACH(struct clock_periods, periods, &coverage->by_clock) {
		struct period own = is_kernel ? periods->kernel : periods->other;

		if (own.first <= own.last &&
		    clock_map_convert(coverage->clocks, periods->clock, &own.first) &&
		    clock_map_convert(coverage->clocks, periods->clock, &own.last))
			period_widen(&all, own);
	}
	return all;
}
