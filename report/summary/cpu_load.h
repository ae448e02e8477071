/* What ran on each CPU: its load over time, its threads' CPU time, and its recent past. */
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

struct cpu_holder {
	const struct thread *thread; /* NULL if it is not known */
	uint64_t ns;
};

void cpu_loads_init(struct cpu_loads *loads, const struct focus *focus);
void cpu_loads_clear(struct cpu_loads *loads);
void cpu_loads_switch(struct cpu_loads *loads, const struct step *step);
/* Waits must come in the order of their ends. */
void cpu_loads_add_wait(struct cpu_loads *loads, int64_t start, int64_t end);
/* Who had most of the CPU from `since` up to its last switch. */
struct cpu_holder cpu_loads_holder(const struct cpu_loads *loads, unsigned number, int64_t since);
void cpu_loads_finish(struct cpu_loads *loads);
json_t *cpu_loads_json(const struct cpu_loads *loads);
