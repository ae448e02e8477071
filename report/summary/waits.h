/* Follows each thread's state, for the time that it waits for a CPU and who makes it wait. */
#pragma once

#include "report/replay/task_state.h"
#include "report/summary/cpu_holders.h"
#include "report/summary/cpu_load.h"
#include "report/summary/durations.h"

/* Up to 1 us, 3 us, 10 us and so on to 1 s, and beyond. */
#define LATENCY_CLASSES 14

struct worst_waits {
	struct long_wait *items; /* longest first */
	size_t count, wanted;
};

struct waits {
	const struct focus *focus;
	struct cpu_loads *loads;
	struct cpu_holders holders;
	struct state_codes codes;
	int64_t *broken_at; /* by CPU: when a switch was last found missing */
	int64_t lost_at;
	struct durations latencies;
	uint64_t histogram[LATENCY_CLASSES];
	uint64_t preemption_count, preemption_total;
	struct worst_waits wakeups, preemptions;
};

void waits_init(struct waits *waits, struct cpu_loads *loads, size_t worst_wanted);
void waits_clear(struct waits *waits);
void waits_switch(struct waits *waits, const struct step *step);
/* For a waking, and for the creation of a thread. */
void waits_wake(struct waits *waits, const struct step *step);
/* For the steps that put a thread into a CPU's queue. */
void waits_enqueue(struct waits *waits, const struct step *step);
void waits_lose(struct waits *waits, const struct step *step);
void waits_finish(struct waits *waits, const struct task_table *tasks);
json_t *wakeups_json(struct waits *waits);
json_t *preemptions_json(const struct waits *waits);
