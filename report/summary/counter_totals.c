#include "report/summary/counter_totals.h"

#include "report/summary/process_list.h"

struct counter_total {
	const struct name *name, *unit;
	const struct process *process;
	bool is_polled;
	uint64_t count;
	double min, max, sum, last;
};

void counter_totals_init(struct counter_totals *totals, const struct focus *focus)
{
	*totals = (struct counter_totals){ focus, MAP_OF(struct counter_total) };
}

void counter_totals_clear(struct counter_totals *totals)
{
	map_clear(&totals->counters, NULL);
}

void counter_totals_take(struct counter_totals *totals, const struct step *step)
{
	const struct mark *mark = &step->mark;
	const void *key[] = { mark->name, step->process, mark->track };

	if (!focus_has_time(totals->focus, step->event->time) ||
	    !focus_has_step(totals->focus, step))
		return;

	struct counter_total *counter =
		diagnostics_put(&totals->focus->replay->reader->diagnostics, &totals->counters,
				KEY_OF(key), LIMIT_GROUPS, "counters");

	if (!counter)
		return;
	if (!counter->count)
		*counter = (struct counter_total){ .name = mark->name,
						   .unit = mark->track ? mark->track->unit : NULL,
						   .process = step->process,
						   .is_polled = mark->is_polled,
						   .min = mark->value,
						   .max = mark->value };
	counter->count++;
	counter->min = MIN(counter->min, mark->value);
	counter->max = MAX(counter->max, mark->value);
	counter->sum += mark->value;
	counter->last = mark->value;
}

static json_t *counter_json(const struct counter_total *counter)
{
	return json_pack("{so so so sb so so so so so}", "name",
			 json_of_text(name_span(counter->name)), "process",
			 process_brief_json(counter->process), "unit", json_of_name(counter->unit),
			 "polled", counter->is_polled, "count", json_of_count(counter->count),
			 "min", json_of_real(counter->min), "mean",
			 json_of_real(counter->sum / (double)counter->count), "max",
			 json_of_real(counter->max), "last", json_of_real(counter->last));
}

/* Applications' own come first. A poll gives hundreds, of which those that moved matter. */
static int rank_of(const struct counter_total *counter)
{
	return counter->is_polled + (counter->is_polled && counter->min == counter->max);
}

json_t *counter_list_json(const struct counter_totals *totals)
{
	json_t *all = json_array();

	for (int rank = 0; rank < 3; rank++) {
		json_t *list = json_array();

		MAP_FOR_EACH(struct counter_total, counter, &totals->counters)
			if (rank_of(counter) == rank)
				json_list_add(&list, counter_json(counter));
		list = json_list_sorted(list, "count");
		if (json_array_extend(all, list) != 0)
			json_list_add(&all, NULL);
		json_decref(list);
	}
	return all;
}
