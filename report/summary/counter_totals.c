#include "report/summary/counter_totals.h"

#include "report/read/polled_counters.h"
#include "report/summary/process_list.h"

struct counter_total {
	const struct name *name, *unit;
	const struct process *process;
	bool is_polled;
	uint64_t count;
	double sum;
	struct counter_value {
		double real;
		int64_t whole;
		bool is_whole;
	} min, max, last;
};

void counter_totals_init(struct counter_totals *totals, const struct focus *focus)
{
	*totals = (struct counter_totals){ focus, MAP_OF(struct counter_total) };
}

void counter_totals_clear(struct counter_totals *totals)
{
	map_clear(&totals->counters, NULL);
}

static bool is_below(struct counter_value a, struct counter_value b)
{
	return a.is_whole && b.is_whole ? a.whole < b.whole : a.real < b.real;
}

static const struct name *unit_of(struct reader *reader, const struct mark *mark)
{
	if (mark->is_polled)
		return name_of(&reader->names, span_of_text(polled_unit_of(mark->name)));
	return mark->track ? mark->track->unit : NULL;
}

void counter_totals_take(struct counter_totals *totals, const struct step *step)
{
	const struct mark *mark = &step->mark;
	const void *key[] = { mark->name, step->process, mark->track };
	struct counter_value value = { mark->value, mark->whole_value, mark->is_whole };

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
						   .unit = unit_of(totals->focus->replay->reader,
								   mark),
						   .process = step->process,
						   .is_polled = mark->is_polled,
						   .min = value,
						   .max = value };
	counter->count++;
	counter->min = is_below(value, counter->min) ? value : counter->min;
	counter->max = is_below(counter->max, value) ? value : counter->max;
	counter->sum += mark->value;
	counter->last = value;
}

static json_t *value_json(struct counter_value value)
{
	return value.is_whole ? json_integer(value.whole) : json_of_real(value.real);
}

static json_t *counter_json(const struct counter_total *counter)
{
	return json_pack("{so so so sb so so so so so}", "name",
			 json_of_text(name_span(counter->name)), "process",
			 process_brief_json(counter->process), "unit", json_of_name(counter->unit),
			 "polled", counter->is_polled, "count", json_of_count(counter->count),
			 "min", value_json(counter->min), "mean",
			 is_below(counter->min, counter->max)
				 ? json_of_real(counter->sum / (double)counter->count)
				 : value_json(counter->min),
			 "max", value_json(counter->max), "last", value_json(counter->last));
}

/* Applications' own come first. A poll gives hundreds, of which those that moved matter. */
static int rank_of(const struct counter_total *counter)
{
	return counter->is_polled + (counter->is_polled && !is_below(counter->min, counter->max));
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
