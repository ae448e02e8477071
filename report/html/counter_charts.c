#include "report/html/counter_charts.h"

#include <math.h>

#define MOST_CHARTS 18
#define STEPS 300

struct counter_series {
	const json_t *counter;
	struct series_point {
		bool is_set;
		double min, max, last;
	} points[STEPS];
};

void counter_charts_init(struct counter_charts *charts, const struct focus *focus,
			 const json_t *counters)
{
	struct reader *reader = focus->replay->reader;

	*charts = (struct counter_charts){ focus, MAP_OF(struct counter_series) };
	for (size_t i = 0; i < json_array_size(counters); i++) {
		const json_t *counter = json_array_get(counters, i);

		if (json_equal(json_object_get(counter, "min"), json_object_get(counter, "max")) ||
		    charts->varying_count++ >= MOST_CHARTS)
			continue;

		uint64_t key[] = { (uintptr_t)name_of(&reader->names, member_span(counter, "name")),
				   (uint64_t)member_integer(json_object_get(counter, "process"),
							    "pid") };
		struct counter_series *series = map_put(&charts->series, key, sizeof(key), NULL);
		if (diagnostics_check_memory(&reader->diagnostics, series))
			series->counter = counter;
	}
}

void counter_charts_clear(struct counter_charts *charts)
{
	map_clear(&charts->series, NULL);
}

/* The summary's replay has ended, so it knows which process a thread turned out to be in. */
static int32_t final_pid(const struct counter_charts *charts, const struct process *process)
{
	const struct task_table *tasks = &charts->focus->replay->tasks;

	if (!process || !process->pid || process->first_thread->serial >= tasks->threads.count)
		return 0;
	return process_of(tasks->threads.items[process->first_thread->serial])->pid;
}

void counter_charts_take(struct counter_charts *charts, const struct step *step)
{
	const struct period *period = &charts->focus->period;

	if (step->mark.kind != MARK_COUNTER || !focus_has_time(charts->focus, step->event->time))
		return;

	double value = step->mark.value;
	uint64_t key[] = { (uintptr_t)step->mark.name, (uint64_t)final_pid(charts, step->process) };
	struct counter_series *series = map_find(&charts->series, key, sizeof(key));
	if (!series || !isfinite(value))
		return;

	struct series_point *point = &series->points[(step->event->time - period->first) /
						     ((period->last - period->first) / STEPS + 1)];
	*point = (struct series_point){ true, point->is_set ? MIN(point->min, value) : value,
					point->is_set ? MAX(point->max, value) : value, value };
}

json_t *counter_charts_json(const struct counter_charts *charts)
{
	const struct focus *focus = charts->focus;
	int64_t from = focus->period.first - focus->origin;
	int64_t step_ns = (focus->period.last - focus->period.first) / STEPS + 1;
	json_t *list = json_array();

	MAP_FOR_EACH(struct counter_series, series, &charts->series) {
		json_t *points = json_array();

		for (int i = 0; i < STEPS; i++)
			if (series->points[i].is_set)
				json_list_add(&points,
					      json_pack("[i ooo]", i,
							json_of_real(series->points[i].min),
							json_of_real(series->points[i].max),
							json_of_real(series->points[i].last)));
		json_list_add(&list,
			      json_joined(json_copy((json_t *)series->counter),
					  json_pack("{sI sI si so}", "from_ns", (json_int_t)from,
						    "to_ns", from + (json_int_t)step_ns * STEPS,
						    "steps", STEPS, "points", points)));
	}
	return list;
}
