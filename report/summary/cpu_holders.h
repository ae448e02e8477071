/* The recent turns on each CPU and moves between their queues, to tell who kept a thread waiting.
 */
#pragma once

#include "report/focus.h"
#include "report/replay/timeline.h"

struct cpu_holders {
	const struct focus *focus;
	struct timeline *turns; /* by CPU: 2 + a thread's serial, or one of two other values */
	size_t cpu_count;
	ARRAY(struct queue_move) moves;
	size_t count, most;   /* of turns and moves */
	ARRAY(int64_t) tally; /* by value of a turn; all zero between calls */
};

/* A wait that ended on `cpu`. */
struct cpu_wait {
	const struct thread *thread;
	int64_t start, end;
	uint16_t cpu; /* or NO_CPU, if it is not known which queues it was in */
};

struct cpu_holder {
	const struct thread *thread; /* NULL if it is not known */
	uint64_t ns;
};

void cpu_holders_init(struct cpu_holders *holders, const struct focus *focus);
void cpu_holders_clear(struct cpu_holders *holders);
void cpu_holders_switch(struct cpu_holders *holders, const struct step *step);
/* A waiting thread leaves the queue of `from`. */
void cpu_holders_move(struct cpu_holders *holders, const struct thread *thread, uint16_t from,
		      int64_t time);
/* Who had the CPUs for most of the wait. */
struct cpu_holder cpu_holders_find(struct cpu_holders *holders, const struct cpu_wait *wait);

static inline bool cpu_holders_are_full(const struct cpu_holders *holders)
{
	return holders->count >= holders->most;
}

/* Forgets what no thread that is waiting now will need. */
void cpu_holders_trim(struct cpu_holders *holders, int64_t now);
