/* The range and the last value of each counter, by name and process. */
#pragma once

#include "report/focus.h"
#include "report/json_values.h"

struct counter_totals {
	const struct focus *focus;
	struct map counters;
};

void counter_totals_init(struct counter_totals *totals, const struct focus *focus);
void counter_totals_clear(struct counter_totals *totals);
/* For a step with a MARK_COUNTER. */
void counter_totals_take(struct counter_totals *totals, const struct step *step);
json_t *counter_list_json(const struct counter_totals *totals);
