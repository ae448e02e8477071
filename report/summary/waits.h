/* Follows each thread's state, for the time that it waits and the latency of its wake-ups. */
#pragma once

#include "report/replay/task_state.h"
#include "report/summary/cpu_load.h"
#include "report/summary/durations.h"

/* Up to 1 us, 3 us, 10 us and so on to 1 s, and beyond. */
#define LATENCY_CLASSES 14

struct waits {
	const struct focus *focus;
	struct cpu_loads *loads;
	struct state_codes codes;
	struct durations latencies;
	uint64_t histogram[LATENCY_CLASSES];
	struct wakeup *worst; /* longest first */
	size_t worst_count, worst_wanted;
};

void waits_init(struct waits *waits, struct cpu_loads *loads, size_t worst_wanted);
void waits_clear(struct waits *waits);
/* After the loads have had it. */
void waits_switch(struct waits *waits, const struct step *step);
/* For a waking, and for the creation of a thread. */
void waits_wake(struct waits *waits, const struct step *step);
void waits_finish(struct waits *waits, const struct task_table *tasks);
json_t *waits_json(struct waits *waits);
