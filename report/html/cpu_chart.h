/* Which programs ran when, and on which CPU, in equal steps of time. */
#pragma once

#include "report/focus.h"
#include "report/json_values.h"

#define CHART_PROGRAMS 8 /* that get a colour; the next number stands for all others */
#define CHART_CPUS 256

struct cpu_chart {
	const struct focus *focus;
	struct period period;
	size_t cpu_count, step_count;
	int64_t step_ns;
	struct span programs[CHART_PROGRAMS];
	size_t program_count;
	uint8_t *program_of_thread; /* by serial */
	struct charted_cpu *cpus;
	struct chart_cell *cells; /* by CPU, then by step */
	uint64_t *program_ns;	  /* by program, then by step */
	json_t *losses;
};

/* `focus` is that of a finished summary, which knows each thread's program. Steps come from a later
 * replay. */
bool cpu_chart_init(struct cpu_chart *chart, const struct focus *focus);
void cpu_chart_clear(struct cpu_chart *chart);
void cpu_chart_take(struct cpu_chart *chart, const struct step *step);
json_t *cpu_chart_json(struct cpu_chart *chart);
