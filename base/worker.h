/* A thread that does one job at a time for the loop. A job that hangs can be left behind. */
#pragma once

#include "base/loop.h"

struct worker;

/* A job owns all that `run` uses, since it may outlive whoever submitted it. */
struct worker_type {
	const char *name;			/* of the thread */
	void (*run)(void *job);			/* on the thread */
	void (*done)(void *context, void *job); /* on the loop, which has the job back */
	void (*discard)(void *job);		/* on either, in place of `done` */
};

struct worker *worker_new(const struct worker_type *type, struct loop *loop, void *context,
			  struct error *err);
/* Does not wait for a running job. NULL is fine. */
void worker_free(struct worker *worker);
/* The same, but gives a running job this long to end. */
void worker_free_within(struct worker *worker, uint64_t wait_ns);
/* Only when the last job is done; `done` itself may submit the next. */
void worker_submit(struct worker *worker, void *job);
