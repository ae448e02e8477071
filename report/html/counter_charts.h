/* The course of some counters, in equal steps of time. */
#pragma once

#include "report/focus.h"
#include "report/json_values.h"

struct counter_charts {
	const struct focus *focus;
	struct map series; /* by name and pid */
	size_t varying_count;
};

/* Takes the first of a summary's `counters` that vary. Steps come from a later replay. */
void counter_charts_init(struct counter_charts *charts, const struct focus *focus,
			 const json_t *counters);
void counter_charts_clear(struct counter_charts *charts);
void counter_charts_take(struct counter_charts *charts, const struct step *step);
json_t *counter_charts_json(const struct counter_charts *charts);
