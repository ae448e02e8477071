#include "report/summary/cpu_load.h"

#include <stdlib.h>

struct cpu_load {
	struct thread *thread; /* whose turn it is; NULL if that is not known */
	int64_t since;
	bool has_switches;
	bool is_counted; /* the current turn: Perfetto leaves out a first compact switch's */
	unsigned step;	 /* of the chart, that time has reached */
	uint64_t busy[LOAD_STEPS], known[LOAD_STEPS];
};

void cpu_loads_init(struct cpu_loads *loads, const struct focus *focus)
{
	struct reader *reader = focus->replay->reader;
	int64_t first = MAX(focus->period.first, reader->covered_by_kernel.first);
	int64_t last = MIN(focus->period.last, reader->covered_by_kernel.last);

	*loads = (struct cpu_loads){ focus };
	if (first > last)
		first = last = focus->period.first;
	for (int i = 0; i <= LOAD_STEPS; i++)
		loads->edges[i] = first + (last - first) / LOAD_STEPS * i +
				  (last - first) % LOAD_STEPS * i / LOAD_STEPS;
	loads->cpus = calloc(reader->facts.cpus.count + 1, sizeof(*loads->cpus));
	if (diagnostics_check_memory(&reader->diagnostics, loads->cpus))
		loads->count = reader->facts.cpus.count;
}

void cpu_loads_clear(struct cpu_loads *loads)
{
	free(loads->cpus);
}

static inline uint64_t overlap_with_step(const struct cpu_loads *loads, unsigned step,
					 int64_t start, int64_t end)
{
	return (uint64_t)MAX(MIN(end, loads->edges[step + 1]) - MAX(start, loads->edges[step]), 0);
}

static inline void chart_turn(const struct cpu_loads *loads, struct cpu_load *cpu, int64_t end)
{
	bool is_busy = cpu->thread->tid && focus_has_turns(loads->focus, cpu->thread);

	for (; cpu->step < LOAD_STEPS; cpu->step++) {
		uint64_t ns = overlap_with_step(loads, cpu->step, cpu->since, end);

		cpu->known[cpu->step] += ns;
		cpu->busy[cpu->step] += is_busy ? ns : 0;
		if (end <= loads->edges[cpu->step + 1])
			break;
	}
}

void cpu_loads_switch(struct cpu_loads *loads, const struct step *step)
{
	if (step->event->cpu >= loads->count)
		return;

	struct cpu_load *cpu = &loads->cpus[step->event->cpu];
	int64_t now = step->event->time;
	if (cpu->thread) {
		bool is_seen = focus_sees_turns(loads->focus, cpu->thread);

		if (!step->follows_gap || !is_seen)
			chart_turn(loads, cpu, now);
		if (!step->follows_gap && is_seen && cpu->is_counted)
			cpu->thread->usage.cpu += focus_overlap(loads->focus, cpu->since, now);
	}
	cpu->thread = step->other;
	cpu->since = now;
	cpu->has_switches = true;
	cpu->is_counted = step->thread;
}

void cpu_loads_lose(struct cpu_loads *loads, unsigned number)
{
	if (number < loads->count)
		loads->cpus[number].thread = NULL;
}

void cpu_loads_add_wait(struct cpu_loads *loads, int64_t start, int64_t end)
{
	while (loads->step + 1 < LOAD_STEPS && end > loads->edges[loads->step + 1])
		loads->step++;
	for (unsigned step = loads->step;; step--) {
		loads->waiting[step] += overlap_with_step(loads, step, start, end);
		if (!step || start >= loads->edges[step])
			break;
	}
}

void cpu_loads_finish(struct cpu_loads *loads)
{
	int64_t end = loads->edges[LOAD_STEPS];

	for (struct cpu_load *cpu = loads->cpus; cpu < loads->cpus + loads->count; cpu++) {
		if (!cpu->thread)
			continue;
		chart_turn(loads, cpu, end);
		if (focus_sees_turns(loads->focus, cpu->thread))
			cpu->thread->usage.unfinished_cpu +=
				focus_overlap(loads->focus, cpu->since, end);
	}
}

static json_t *ratio_json(uint64_t part, uint64_t whole)
{
	return whole ? json_of_real((double)part / (double)whole) : json_null();
}

static json_t *cpu_json(const struct cpu_load *cpu, size_t number)
{
	json_t *steps = json_array();
	uint64_t busy = 0;
	uint64_t known = 0;

	for (int i = 0; i < LOAD_STEPS; i++) {
		busy += cpu->busy[i];
		known += cpu->known[i];
		json_list_add(&steps, ratio_json(cpu->busy[i], cpu->known[i]));
	}
	return json_pack("{si so so so}", "cpu", (int)number, "busy_ns", json_of_count(busy),
			 "known_ns", json_of_count(known), "load", steps);
}

json_t *cpu_loads_json(const struct cpu_loads *loads)
{
	json_t *cpus = json_array();
	json_t *waiting = json_array();
	bool has_switches = false;

	for (size_t i = 0; i < loads->count; i++)
		has_switches |= loads->cpus[i].has_switches;
	for (size_t i = 0; has_switches && i < loads->count; i++)
		json_list_add(&cpus, cpu_json(&loads->cpus[i], i));
	for (int i = 0; has_switches && i < LOAD_STEPS; i++)
		json_list_add(&waiting,
			      ratio_json(loads->waiting[i],
					 (uint64_t)(loads->edges[i + 1] - loads->edges[i])));
	return json_pack("{sI sI so so}", "from_ns",
			 (json_int_t)(loads->edges[0] - loads->focus->origin), "to_ns",
			 (json_int_t)(loads->edges[LOAD_STEPS] - loads->focus->origin), "cpus",
			 cpus, "waiting", waiting);
}
