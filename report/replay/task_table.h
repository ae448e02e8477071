/*
 * The threads and processes of a trace, as they are at the moment being replayed. A number that is
 * used again gives a new thread; the old one stays in the lists.
 */
#pragma once

#include "base/array.h"
#include "report/pid_set.h"
#include "report/read/names.h"

#define NEVER (-1)
#define NO_CPU UINT16_MAX

struct cgroup;

/* The tids that Linux can give, below its PID_MAX_LIMIT, are looked up in pages of a table. */
#define TASK_TABLE_PAGE_TIDS 512
#define TASK_TABLE_PAGES ((1U << 22) / TASK_TABLE_PAGE_TIDS)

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
	struct process *parent;		   /* may be NULL; final after task_table_total */
	const struct thread *first_thread; /* the main one, unless this is a guess */
	const struct name *name;
	const struct name *command_line;
	bool is_named_by_system; /* which outranks what it calls itself */
	bool was_listed;	 /* in a process tree */
	int64_t born_at, died_at;
	const struct cgroup *cgroup; /* may be NULL */
	uint32_t cgroup_moves;
	/* Set by task_table_total. */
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

static inline bool thread_is_runnable(enum thread_state state)
{
	return state >= THREAD_WOKEN && state <= THREAD_PREEMPTED;
}

/* What a thread's system calls have shown of their numbering; see syscall_names.h. */
struct syscall_history {
	const struct name *program; /* its name at the time, which an exec changes */
	uint8_t word_bits;	    /* 0 while it is not known */
	uint8_t unclear_calls;
	bool is_in_exec;
};

struct thread {
	int32_t tid;
	uint32_t serial; /* its place in the list */
	bool is_gone;
	bool has_own_name;     /* from the application, so longer than the kernel's */
	bool is_traced_member; /* of the cgroup that the recording was limited to */
	bool was_active;       /* in a kernel event */
	const struct name *name;
	struct process *process; /* use process_of */
	struct syscall_history syscall_history;
	/* The summary's. */
	enum thread_state state;
	uint16_t cpu; /* whose queue it waits in, or NO_CPU */
	uint8_t waking_context;
	int64_t state_since;
	const struct thread *waker;
	struct usage usage;
	const struct name *syscall;
	int64_t syscall_since, sync_since;
	const void *syncing_file;
	/* Use cgroup_of: this holds only until its whole process moves. */
	const struct cgroup *cgroup;
	uint32_t cgroup_moves;
};

struct task_table {
	struct diagnostics *diagnostics;
	struct thread **pages[TASK_TABLE_PAGES]; /* the latest thread of each tid */
	struct map odd_tids;			 /* of struct thread *, for those past the pages */
	ARRAY(struct thread *) threads; /* in the order of their appearance, without `idle` */
	ARRAY(struct process *) processes;
	ARRAY(struct task_slot *) slabs; /* where threads and processes live */
	struct task_slot *spare_tasks;
	size_t spare_count;
	struct thread idle; /* tid 0; also stands in after a failure */
	struct process idle_process;
};

void task_table_init(struct task_table *tasks, struct name_pool *names);
void task_table_clear(struct task_table *tasks);

static inline struct process *process_of(const struct thread *thread)
{
	return thread->process->merged_into ? thread->process->merged_into : thread->process;
}

static inline bool thread_is_gone(const struct thread *thread)
{
	return thread->is_gone || process_of(thread)->is_gone;
}

/* NULL if the tid has no page. */
static inline struct thread **task_table_slot(const struct task_table *tasks, int32_t tid)
{
	uint32_t number = (uint32_t)tid / TASK_TABLE_PAGE_TIDS;
	struct thread **page = number < TASK_TABLE_PAGES ? tasks->pages[number] : NULL;

	return page ? &page[(uint32_t)tid % TASK_TABLE_PAGE_TIDS] : NULL;
}

static inline struct thread *task_table_paged_thread(const struct task_table *tasks, int32_t tid)
{
	struct thread **slot = task_table_slot(tasks, tid);

	return slot ? *slot : NULL;
}

struct thread *task_table_find_thread(struct task_table *tasks, int32_t tid);

/* The living thread with this number, which is added if there is none. */
static inline struct thread *task_table_thread(struct task_table *tasks, int32_t tid)
{
	struct thread *thread = task_table_paged_thread(tasks, tid);

	return thread && !thread_is_gone(thread) ? thread : task_table_find_thread(tasks, tid);
}

/* Likewise, and they now know that `pid` is a process and that `tid` is in it. */
struct process *task_table_process(struct task_table *tasks, int32_t pid);
struct thread *task_table_thread_in(struct task_table *tasks, int32_t tid, int32_t pid);
/* For descriptions, which may come late: the last holder of the number, even if it is gone. */
struct process *task_table_latest_process(struct task_table *tasks, int32_t pid);
struct thread *task_table_latest_thread_in(struct task_table *tasks, int32_t tid, int32_t pid);

/* A thread that its number never finds. Without a `process`, it is the main thread of a new one. */
struct thread *task_table_add_apart(struct task_table *tasks, int32_t tid, struct process *process);

struct thread *task_table_fork(struct task_table *tasks, const struct thread *parent, int32_t pid,
			       int64_t time);
struct thread *task_table_clone(struct task_table *tasks, const struct thread *sibling,
				int32_t tid);
void task_table_free_thread(struct task_table *tasks, int32_t tid, int64_t time);

/* At the end: adds up each process's threads, and names those that only their threads name. */
void task_table_total(struct task_table *tasks);
