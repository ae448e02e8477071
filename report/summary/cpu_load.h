/* What ran on each CPU: its load over time, and its threads' CPU time. */
#pragma once

#include "report/focus.h"
#include "report/json_values.h"

#define LOAD_STEPS 60

struct cpu_loads {
	const struct focus *focus;
	struct cpu_load *cpus;
	size_t count;
	int64_t edges[LOAD_STEPS + 1];
	uint64_t waiting[LOAD_STEPS]; /* the time that threads spent in run queues */
	unsigned step;		      /* that the last wait ended in */
};

void cpu_loads_init(struct cpu_loads *loads, const struct focus *focus);
void cpu_loads_clear(struct cpu_loads *loads);
void cpu_loads_switch(struct cpu_loads *loads, const struct step *step);
/* Events of this CPU were lost, so its current turn has no known end. */
void cpu_loads_lose(struct cpu_loads *loads, unsigned number);
/* Waits must come in the order of their ends. */
void cpu_loads_add_wait(struct cpu_loads *loads, int64_t start, int64_t end);
void cpu_loads_finish(struct cpu_loads *loads);
json_t *cpu_loads_json(const struct cpu_loads *loads);
