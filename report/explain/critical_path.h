/* The critical path of a period, at a length that can be shown, and what it adds up to. */
#pragma once

#include "report/explain/walk.h"

/* A path with more pieces than this has its short ones folded together. */
#define MOST_EXACT_PIECES 10000

struct path_piece {
	struct thread_history *thread;
	int64_t start, ns;
	enum cause_kind kind;
	uint32_t thread_count; /* more than 1 if `thread` is only the largest of a fold */
	bool is_folded;	       /* the sum of several, which lie somewhere near its start */
};

/* Of one thread and kind. */
struct path_total {
	struct thread_history *thread;
	int64_t ns, unfolded_ns;
	int64_t first, last;	 /* the start of its first piece, and the end of its last */
	const struct name *path; /* of its longest piece */
	int64_t longest;
	uint32_t next; /* 1 + the index of the thread's next, or 0 */
	enum cause_kind kind;
};

struct critical_path {
	ARRAY(struct path_piece) pieces; /* latest first */
	ARRAY(struct path_total) totals;
	int64_t by_kind[CAUSE_KINDS];
};

/* A failure is left in the history's diagnostics. Clear it either way. */
void critical_path_init(struct critical_path *path, struct trace_history *history,
			struct thread_history *thread, struct period period);
void critical_path_clear(struct critical_path *path);
