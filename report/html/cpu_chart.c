#include "report/html/cpu_chart.h"

#include <stdlib.h>

#define MOST_STEPS 2000
#define MOST_CELLS 48000
#define MOST_LOSSES 500
#define NOT_SHOWN UINT8_MAX

struct charted_cpu {
	bool is_known, has_switches;
	uint8_t program; /* whose turn it is */
	int64_t since;
};

struct chart_cell {
	int64_t known, busy;
	int64_t lead; /* of `program` over the others together; a majority always keeps it */
	uint8_t program;
};

static bool choose_programs(struct cpu_chart *chart, const struct task_table *tasks)
{
	struct map totals = MAP_OF(uint64_t);
	bool has_memory = true;

	for (size_t i = 0; has_memory && i < tasks->processes.count; i++) {
		const struct process *process = tasks->processes.items[i];
		struct span name = name_of_program(name_span(process->name));
		uint64_t *total = map_put(&totals, name.data, name.size, NULL);

		has_memory = total;
		if (total && name.size && focus_has_process(chart->focus, process))
			*total += process->usage.cpu + process->usage.unfinished_cpu;
	}
	while (chart->program_count < CHART_PROGRAMS) {
		uint64_t *largest = NULL;

		MAP_FOR_EACH(uint64_t, total, &totals)
			largest = *total > (largest ? *largest : 0) ? total : largest;
		if (!largest)
			break;
		chart->programs[chart->program_count++] =
			name_span(name_of(&chart->focus->replay->reader->names, map_key(largest)));
		*largest = 0;
	}
	map_clear(&totals, NULL);
	return has_memory;
}

static uint8_t program_of(const struct cpu_chart *chart, const struct thread *thread)
{
	struct span name = name_of_program(name_span(process_of(thread)->name));
	uint8_t program = 0;

	while (program < chart->program_count &&
	       !span_is(name, (const char *)chart->programs[program].data))
		program++;
	return focus_has_turns(chart->focus, thread) ? program : NOT_SHOWN;
}

bool cpu_chart_init(struct cpu_chart *chart, const struct focus *focus)
{
	const struct task_table *tasks = &focus->replay->tasks;
	int64_t length = MAX(focus->period.last - focus->period.first, 1);

	*chart =
		(struct cpu_chart){ focus, focus->period, focus->replay->reader->facts.cpus.count };

	int64_t most_steps =
		MIN(MOST_CELLS / (int64_t)MAX(MIN(chart->cpu_count, CHART_CPUS), 1), MOST_STEPS);
	chart->step_ns = (length - 1) / most_steps + 1;
	chart->step_count = (size_t)((length - 1) / chart->step_ns + 1);
	chart->program_of_thread = malloc(tasks->threads.count + 1);
	chart->cpus = calloc(chart->cpu_count + 1, sizeof(*chart->cpus));
	chart->cells = calloc(MOST_CELLS, sizeof(*chart->cells));
	chart->program_ns = calloc(chart->step_count, (CHART_PROGRAMS + 1) * sizeof(uint64_t));
	chart->losses = json_array();
	if (!chart->program_of_thread || !chart->cpus || !chart->cells || !chart->program_ns ||
	    !choose_programs(chart, tasks))
		return false;
	for (size_t i = 0; i < tasks->threads.count; i++)
		chart->program_of_thread[i] = program_of(chart, tasks->threads.items[i]);
	return true;
}

void cpu_chart_clear(struct cpu_chart *chart)
{
	free(chart->program_of_thread);
	free(chart->cpus);
	free(chart->cells);
	free(chart->program_ns);
	json_decref(chart->losses);
}

static void add_to_cell(struct chart_cell *cell, uint8_t program, int64_t ns)
{
	cell->known += ns;
	if (program == NOT_SHOWN)
		return;
	cell->busy += ns;
	cell->lead += program == cell->program ? ns : -ns;
	if (cell->lead < 0) {
		cell->lead = -cell->lead;
		cell->program = program;
	}
}

static void end_turn(struct cpu_chart *chart, size_t number, int64_t time)
{
	const struct charted_cpu *cpu = &chart->cpus[number];
	int64_t start = MAX(cpu->since, chart->period.first) - chart->period.first;
	int64_t end = MIN(time, chart->period.last) - chart->period.first;

	for (size_t step = (size_t)(start / chart->step_ns); cpu->is_known && start < end; step++) {
		int64_t ns = MIN(end, (int64_t)(step + 1) * chart->step_ns) - start;

		if (number < CHART_CPUS)
			add_to_cell(&chart->cells[number * chart->step_count + step], cpu->program,
				    ns);
		if (cpu->program != NOT_SHOWN)
			chart->program_ns[cpu->program * chart->step_count + step] += (uint64_t)ns;
		start += ns;
	}
}

void cpu_chart_take(struct cpu_chart *chart, const struct step *step)
{
	const struct event *event = step->event;

	if (!step->is_complete || event->cpu >= chart->cpu_count)
		return;

	struct charted_cpu *cpu = &chart->cpus[event->cpu];
	if (event->kind == EVENT_LOST) {
		cpu->is_known = false;
		if (json_array_size(chart->losses) < MOST_LOSSES)
			json_list_add(&chart->losses,
				      json_integer(event->time - chart->focus->origin));
	}
	if (step->role != ROLE_SWITCH)
		return;
	/* Under a pid filter, the gaps are the turns of others. */
	if (!step->follows_gap ||
	    (cpu->program == NOT_SHOWN && chart->focus->scheduled & FAMILY_TRACED))
		end_turn(chart, event->cpu, event->time);

	bool is_listed =
		step->other->tid && step->other->serial < chart->focus->replay->tasks.threads.count;
	*cpu = (struct charted_cpu){ true, true,
				     is_listed ? chart->program_of_thread[step->other->serial]
					       : NOT_SHOWN,
				     event->time };
}

/* Rounded up, so that a short turn shows. */
static json_t *percent_json(double part, double whole)
{
	return json_integer((json_int_t)(100 * part / whole + 0.99));
}

static json_t *cpu_json(const struct cpu_chart *chart, size_t number)
{
	const struct chart_cell *cells = &chart->cells[number * chart->step_count];
	json_t *load = json_array();
	json_t *programs = json_array();

	for (const struct chart_cell *cell = cells; cell < cells + chart->step_count; cell++) {
		json_list_add(&load,
			      cell->known ? percent_json((double)cell->busy, (double)chart->step_ns)
					  : json_integer(-1));
		json_list_add(&programs, json_integer(cell->program));
	}
	return json_pack("{si so so}", "cpu", (int)number, "load", load, "program", programs);
}

static json_t *program_json(const struct cpu_chart *chart, size_t number)
{
	json_t *cpus = json_array();

	for (size_t step = 0; step < chart->step_count; step++)
		json_list_add(
			&cpus,
			json_integer(
				(json_int_t)(100 *
						     (double)chart->program_ns
							     [number * chart->step_count + step] /
						     (double)chart->step_ns +
					     0.5)));
	return json_pack("{so so}", "name",
			 json_of_text(number < chart->program_count ? chart->programs[number]
								    : span_of_text("others")),
			 "cpus", cpus);
}

json_t *cpu_chart_json(struct cpu_chart *chart)
{
	int64_t from = chart->period.first - chart->focus->origin;
	json_t *cpus = json_array();
	json_t *programs = json_array();

	for (size_t i = 0; i < chart->cpu_count; i++) {
		end_turn(chart, i, chart->focus->replay->reader->covered_by_kernel.last);
		if (i < CHART_CPUS && chart->cpus[i].has_switches)
			json_list_add(&cpus, cpu_json(chart, i));
	}
	for (size_t i = 0; json_array_size(cpus) && i <= chart->program_count; i++)
		json_list_add(&programs, program_json(chart, i));
	return json_pack("{sI sI si so so sO}", "from_ns", (json_int_t)from, "to_ns",
			 from + chart->step_ns * (json_int_t)chart->step_count, "steps",
			 (int)chart->step_count, "cpus", cpus, "programs", programs, "losses",
			 chart->losses);
}
