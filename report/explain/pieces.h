/* Divides one stretch of a thread's history into pieces that each have one cause. */
#pragma once

#include "report/explain/history.h"

struct time_piece {
	int64_t start, end;
	enum cause_kind kind;
	struct thread_history *thread;
	struct thread_history *by;  /* that ended the wait or held the CPU; may be NULL */
	struct thread_history *via; /* the kernel worker that ended the wait for `by`, or NULL */
	const char *detail;	    /* the kernel function or interrupt; if unknown, the reason */
	const struct name *path;    /* of the file, or of the cgroup that was throttled */
};

/* Its owner embeds it. Pieces come latest first. */
struct piece_sink {
	void (*take)(struct piece_sink *sink, const struct time_piece *piece);
};

/* The part of a thread's history that reaches back from `end` without a change, or to `start`. */
struct stretch {
	struct thread_history *thread;
	int64_t start, end;
	int64_t whole_start, whole_end; /* before it was cut to fit */
	enum stretch_state state;
	uint32_t number;
	const struct wait *wait;      /* if it is blocked */
	const struct wait *requested; /* the one that follows, if it is requesting */
	const char *reason;	      /* if it is unknown */
	bool is_before_birth;
};

struct stretch stretch_before(struct trace_history *history, struct thread_history *thread,
			      int64_t start, int64_t end);
void stretch_divide(struct trace_history *history, const struct stretch *stretch,
		    struct piece_sink *sink);
/* The same, but all of a wait for a CPU that is not throttling is `cpu_wait`, by nobody. */
void stretch_divide_roughly(struct trace_history *history, const struct stretch *stretch,
			    struct piece_sink *sink);
