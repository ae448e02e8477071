/* A thread's own time over a period, by cause. */
#pragma once

#include "report/explain/pieces.h"

/* All the pieces that agree in kind, culprit, detail and path. */
struct time_part {
	struct time_part_key {
		struct thread_history *by, *via;
		const char *detail;
		const struct name *path;
		uint64_t kind;
	} key;
	int64_t ns;
	uint64_t count;
	struct period longest; /* of its pieces */
};

/* The parts that a reader takes for one cause, such as the threads of one program. */
struct time_row {
	enum cause_kind kind;
	int64_t ns;
	uint64_t count;
	struct time_part *parts; /* largest first */
	size_t part_count;
	/* From the largest part. NULL where the parts have none in common. */
	struct thread_history *by;
	const char *detail;
	const struct name *path;
	size_t thread_count; /* that `by` stands for */
	int64_t by_ns;	     /* of `by` alone */
};

struct own_time {
	int64_t by_kind[CAUSE_KINDS];
	struct time_part *parts;
	ARRAY(struct time_row) rows; /* largest first */
};

/* A failure is left in the history's diagnostics. Clear it either way. */
void own_time_init(struct own_time *time, struct trace_history *history,
		   struct thread_history *thread, struct period period);
void own_time_clear(struct own_time *time);
