/*
 * The threads and processes of a trace, as they are at the moment being replayed. A number that is
 * used again gives a new thread; the old one stays in the lists.
 */
#pragma once

#include "base/array.h"
#include "report/pid_set.h"
#include "report/read/names.h"

#define NEVER (-1)

/* The tids that Linux can give, below its PID_MAX_LIMIT, are looked up in pages of a table. */
#define CENSUS_PAGE_TIDS 512
#define CENSUS_PAGES ((1U << 22) / CENSUS_PAGE_TIDS)

struct usage {
	uint64_t cpu, wait, uninterruptible;
	uint64_t unfinished_cpu,
		unfinished_uninterruptible; /* in stretches that outlast the trace */
};

void usage_add(struct usage *sum, const struct usage *more);

struct process {
	/* First, as every event reads these along with the thread that comes before them. */
	struct process *merged_into; /* a guess that turned out to be part of this one */
	bool is_guess;		     /* only stands for threads whose process is not known */
	bool is_gone;		     /* its number is free */

	int32_t pid, parent_pid;
	struct process *parent;		   /* may be NULL; final after census_total */
	const struct thread *first_thread; /* the main one, unless this is a guess */
	const struct name *name;
	const struct name *command_line;
	bool is_named_by_system; /* which outranks what it calls itself */
	int64_t born_at, died_at;
	/* Set by census_total. */
	uint32_t thread_count;
	bool has_children;
	uint8_t families; /* see family.h */
	struct usage usage;
};

enum thread_state {
	THREAD_UNKNOWN,
	THREAD_RUNNING,
	THREAD_WOKEN, /* or just created, and waiting for a CPU */
	THREAD_YIELDED,
	THREAD_PREEMPTED,
	THREAD_UNINTERRUPTIBLE,
	THREAD_ASLEEP,
	THREAD_DEAD,
};

struct thread {
	int32_t tid;
	uint32_t serial; /* its place in the list */
	bool is_gone;
	bool has_own_name; /* from the application, so longer than the kernel's */
	bool was_active;   /* in a kernel event */
	const struct name *name;
	struct process *process; /* use process_of */
	/* The summary's. */
	enum thread_state state;
	int64_t state_since;
	const struct thread *waker;
	struct usage usage;
	const struct name *syscall;
	int64_t syscall_since, sync_since;
	const void *syncing_file;
};

struct census {
	struct trouble *trouble;
	struct thread **pages[CENSUS_PAGES]; /* the latest thread of each tid */
	struct map odd_tids;		     /* of struct thread *, for those past the pages */
	ARRAY(struct thread *) threads;	     /* in the order of their appearance, without `idle` */
	ARRAY(struct process *) processes;
	ARRAY(struct task *) slabs; /* where threads and processes live */
	struct task *spare_tasks;
	size_t spare_count;
	struct thread idle; /* tid 0; also stands in after a failure */
	struct process idle_process;
};

void census_init(struct census *census, struct name_pool *names);
void census_clear(struct census *census);

static inline struct process *process_of(const struct thread *thread)
{
	return thread->process->merged_into ? thread->process->merged_into : thread->process;
}

static inline bool thread_is_gone(const struct thread *thread)
{
	return thread->is_gone || process_of(thread)->is_gone;
}

/* NULL if the tid has no page. */
static inline struct thread **census_slot(const struct census *census, int32_t tid)
{
	uint32_t number = (uint32_t)tid / CENSUS_PAGE_TIDS;
	struct thread **page = number < CENSUS_PAGES ? census->pages[number] : NULL;

	return page ? &page[(uint32_t)tid % CENSUS_PAGE_TIDS] : NULL;
}

static inline struct thread *census_paged_thread(const struct census *census, int32_t tid)
{
	struct thread **slot = census_slot(census, tid);

	return slot ? *slot : NULL;
}

struct thread *census_find_thread(struct census *census, int32_t tid);

/* The living thread with this number, which is added if there is none. */
static inline struct thread *census_thread(struct census *census, int32_t tid)
{
	struct thread *thread = census_paged_thread(census, tid);

	return thread && !thread_is_gone(thread) ? thread : census_find_thread(census, tid);
}

/* Likewise, and they now know that `pid` is a process and that `tid` is in it. */
struct process *census_process(struct census *census, int32_t pid);
struct thread *census_thread_in(struct census *census, int32_t tid, int32_t pid);
/* For descriptions, which may come late: the last holder of the number, even if it is gone. */
struct process *census_latest_process(struct census *census, int32_t pid);
struct thread *census_latest_thread_in(struct census *census, int32_t tid, int32_t pid);

struct thread *census_fork(struct census *census, const struct thread *parent, int32_t pid,
			   int64_t time);
struct thread *census_clone(struct census *census, const struct thread *sibling, int32_t tid);
void census_free_thread(struct census *census, int32_t tid, int64_t time);

/* At the end: adds up each process's threads, and names those that only their threads name. */
void census_total(struct census *census);
