/*
 * Writes a trace of kernel events to t.pftrace, for `tracetap explain`. Times are microseconds,
 * thread N is called "tN", and results are compared in the short forms described below.
 */
#pragma once

#include "protos/builder.h"
#include "tests/report/fixture.h"

enum story_state {
	STORY_RUNNABLE = 0,
	STORY_ASLEEP = 1,
	STORY_IN_D = 2,
	STORY_DEAD = 16,
	STORY_PREEMPTED = 256
};

/* The CPU, and the kernel's common_flags, of the events that follow. */
extern unsigned story_cpu, story_flags;

/*
 * A typed event. `fields` has words such as "1=7" for a number, "2:text", and "3@name" for a kernel
 * symbol.
 */
void story_event(int64_t us, int tid, const char *name, const char *fields, ...) PRINTF_LIKE(4, 5);
void story_switch(int64_t us, int old, enum story_state state, int next);
/* A switch, and the stack of the thread that leaves: function names with ';' between them. */
void story_block(int64_t us, int old, const char *stack, int next);
/* `stack` may be NULL. The thread is woken in the queue of `cpu`. */
void story_wake(int64_t us, int by, int tid, unsigned cpu, const char *stack);
void story_fork(int64_t us, int by, int pid);
void story_begin(int64_t us, int tid, const char *name);
void story_end(int64_t us, int tid);
/* The next event's bundle says that some were lost before it. */
void story_lose(void);
/* A TracePacket's fields in the text format. */
void story_packet(const char *text, ...) PRINTF_LIKE(1, 2);

/* Runs explain --json, and checks that each subject's lists add up. Lasts until the next call. */
json_t *story_explain(const char *options);
/* Of the first subject: "lock 40 t2 /path, running 10", and "t1 running 5, t2 timer 40". */
const char *story_time(const char *options);
const char *story_path(const char *options);
