/* The table of tasks. A pid that was reused has a task for each of its lives. */
#pragma once

#include "base/clock.h"
#include "base/map.h"
#include "procstats/fact.h"
#include "trace/extent.h"

/* Puts an entry after the event that it stems from, and long before the task can be freed. */
#define AFTER_EVENT_NS (10 * NS_PER_US)

struct task {
	int32_t tid;
	/* Asked for since the last clear: it is written now, and again whenever it changes. */
	bool is_wanted : 1;
	bool is_due : 1;     /* in tasks.due */
	bool is_written : 1; /* as it now stands */
	bool is_read : 1;    /* /proc has nothing to add, or has been asked */
	bool is_awaited : 1; /* a lookup is under way */
	bool is_scanned : 1; /* belongs in every file for as long as it lives */
	bool is_followed : 1;
	bool is_kthread : 1;
	bool has_uid : 1;
	bool has_comm : 1;
	bool is_mentioned : 1;
	bool was_named : 1;
	bool is_name_pinned : 1; /* readers no longer take its thread name from kernel events */
	bool is_marked : 1;	 /* during a sweep or a description */
	uint8_t birth_reporters, exec_reporters;
	uint64_t needed_ns;   /* when it was last mentioned or written; 0 for never */
	uint64_t unneeded_ns; /* no packet from before this time mentions it */
	uint64_t polled_ns;
	struct file_set described_in; /* as it now stands */
	uint64_t freed_ns, exited_ns;
	uint64_t since_ns; /* its birth if that was reported, else the earliest sign of it */
	/*
	 * A time at which it existed, after its task_newtask and its last task_rename. Its entry
	 * carries this timestamp, which is how readers tell the lives of a pid apart. 0: none yet.
	 */
	uint64_t stamp_ns;
	uint64_t nested_stamp_ns; /* of the first entry with its nested_ids */
	uint64_t exec_ns, command_ns, comm_ns;
	uint64_t start_ns;
	struct task *earlier; /* the previous life of this tid */
	struct task *process; /* itself for a main thread; NULL while unknown */
	struct task *parent;  /* of a process */
	struct task *creator; /* until it has told `process` or `parent` */
	struct command *command;
	struct nested_ids *nested_ids;
	uint32_t uid;
	char comm[TASK_COMM_SIZE];
};

typedef struct task *task_link;
typedef ARRAY(struct task *) task_list;

struct tasks {
	struct map newest; /* tid to task_link */
	task_list due;	   /* wanted, and not written as they now stand */
	bool names_threads;
	size_t bytes, byte_limit, bytes_after_sweep;
	uint64_t evicted_until_ns; /* the limit cost names that were needed up to this time */
	uint64_t batch_from_ns;	   /* the packets whose mentions come next are from after this */
	uint64_t polls_from_ns;	   /* what was polled since is not forgotten */
	uint64_t forgotten_unnamed;
};

#define TASKS_INIT ((struct tasks){ .newest = MAP_OF(task_link), .byte_limit = 32 * MIB })

#define TASKS_FOR_EACH(task, tasks)                              \
	MAP_FOR_EACH(task_link, task##_slot, &(tasks)->newest)   \
		/* NOLINTNEXTLINE(bugprone-macro-parentheses) */ \
		for (struct task *task = *task##_slot; task; (task) = (task)->earlier)

static inline bool task_is_process(const struct task *task)
{
	return task->process == task;
}

/* Whether there is enough for an entry. */
static inline bool task_is_known(const struct task *task)
{
	return task->stamp_ns && task->process;
}

static inline bool task_has_ended(const struct task *task)
{
	return task->exited_ns || task->freed_ns;
}

void tasks_clear(struct tasks *tasks);
struct task *tasks_newest(const struct tasks *tasks, int32_t tid);
/* These two return NULL only when out of memory. The first adds a task if none fits the time. */
struct task *tasks_at(struct tasks *tasks, int32_t tid, uint64_t time_ns);
struct task *tasks_add(struct tasks *tasks, int32_t tid, uint64_t since_ns);

/* `command` may be NULL, new or another task's. */
void tasks_set_command(struct tasks *tasks, struct task *task, struct command *command);

/* The trace mentions these tids. Tasks freed before `from_ns` cannot be the ones meant. */
void tasks_mention(struct tasks *tasks, const int32_t *tids, size_t count, uint64_t from_ns,
		   uint64_t now_ns);
void tasks_want(struct tasks *tasks, struct task *task, uint64_t needed_ns);
void tasks_touch(struct tasks *tasks, struct task *task); /* its entry has changed */
void tasks_forget_written(struct tasks *tasks);

/*
 * Forgets tasks that ended before `settled_ns` and were last needed before `horizon_ns`, and more
 * if the limit demands it. Does nothing until the table has grown enough to pay for the walk.
 */
void tasks_sweep(struct tasks *tasks, uint64_t horizon_ns, uint64_t settled_ns);
uint64_t tasks_count_unnamed(const struct tasks *tasks);
