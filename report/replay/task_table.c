#include "report/replay/task_table.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/units.h"

#define SMALL_SLAB (64 * KIB)
#define HUGE_SLAB (2 * MIB)

/* Each thread brings a process, which is a guess until the trace says more. */
struct task_slot {
	struct thread thread;
	struct process process;
};

/* Where the latest thread of a tid is kept. NULL: out of memory. */
static struct thread **claim_slot(struct task_table *tasks, int32_t tid)
{
	uint32_t number = (uint32_t)tid / TASK_TABLE_PAGE_TIDS;

	if (number >= TASK_TABLE_PAGES)
		return map_put(&tasks->odd_tids, &tid, sizeof(tid), NULL);
	if (!tasks->pages[number])
		tasks->pages[number] = calloc(TASK_TABLE_PAGE_TIDS, sizeof(struct thread *));
	return tasks->pages[number] ? &tasks->pages[number][tid % TASK_TABLE_PAGE_TIDS] : NULL;
}

void task_table_init(struct task_table *tasks, struct name_pool *names)
{
	const struct name *idle = name_format(names, "idle");

	*tasks = (struct task_table){
		.diagnostics = names->diagnostics,
		.odd_tids = MAP_OF(struct thread *),
		.idle = { .name = idle, .has_own_name = true, .process = &tasks->idle_process },
		.idle_process = { .name = idle, .first_thread = &tasks->idle },
	};

	struct thread **latest = claim_slot(tasks, 0);
	if (diagnostics_check_memory(tasks->diagnostics, latest))
		*latest = &tasks->idle;
}

void task_table_clear(struct task_table *tasks)
{
	for (size_t i = 0; i < tasks->slabs.count; i++)
		free(tasks->slabs.items[i]);
	free(tasks->slabs.items);
	free(tasks->threads.items);
	free(tasks->processes.items);
	for (size_t i = 0; i < TASK_TABLE_PAGES; i++)
		free(tasks->pages[i]);
	map_clear(&tasks->odd_tids, NULL);
}

/* Never the idle thread, which nothing ends or describes. */
static struct thread *latest_thread(const struct task_table *tasks, int32_t tid)
{
	struct thread *const *odd = map_find(&tasks->odd_tids, &tid, sizeof(tid));

	if (odd)
		return *odd;
	return tid ? task_table_paged_thread(tasks, tid) : NULL;
}

static void end_thread(struct thread *thread)
{
	thread->is_gone = true;
	if (process_of(thread)->pid == thread->tid && !process_of(thread)->is_guess)
		process_of(thread)->is_gone = true;
}

/* Events visit threads at random, so on small pages a large task table would mostly miss the TLB.
 */
static bool add_slab(struct task_table *tasks)
{
	size_t size = tasks->slabs.count < HUGE_SLAB / SMALL_SLAB ? SMALL_SLAB : HUGE_SLAB;
	struct task_slot *slab = ARRAY_RESERVE(&tasks->slabs, 1) ? aligned_alloc(size, size) : NULL;

	if (!slab)
		return false;
	if (size == HUGE_SLAB)
		madvise(slab, size, MADV_HUGEPAGE);
	tasks->spare_tasks = tasks->slabs.items[tasks->slabs.count++] = slab;
	tasks->spare_count = size / sizeof(*slab);
	return true;
}

static struct thread *add_thread(struct task_table *tasks, int32_t tid)
{
	if (!tid)
		return &tasks->idle;
	if (tasks->threads.count >= LIMIT_THREADS) {
		diagnostics_refuse(tasks->diagnostics, EFBIG, "it is past the limit of %s threads",
				   units_count(LIMIT_THREADS).text);
		return &tasks->idle;
	}

	if ((!tasks->spare_count && !add_slab(tasks)) || !ARRAY_RESERVE(&tasks->threads, 1)) {
		diagnostics_check_memory(tasks->diagnostics, false);
		return &tasks->idle;
	}

	struct task_slot *task = tasks->spare_tasks++;
	tasks->spare_count--;
	*task = (struct task_slot){
		{ .tid = tid, .serial = (uint32_t)tasks->threads.count, .process = &task->process },
		{ .pid = tid,
		  .first_thread = &task->thread,
		  .is_guess = true,
		  .born_at = NEVER,
		  .died_at = NEVER },
	};
	tasks->threads.items[tasks->threads.count++] = &task->thread;
	return &task->thread;
}

static struct thread *new_thread(struct task_table *tasks, int32_t tid)
{
	struct thread *thread = add_thread(tasks, tid);
	struct thread **latest = claim_slot(tasks, tid);

	if (!diagnostics_check_memory(tasks->diagnostics, latest) || thread == &tasks->idle)
		return &tasks->idle;
	if (*latest)
		end_thread(*latest);
	return *latest = thread;
}

struct thread *task_table_find_thread(struct task_table *tasks, int32_t tid)
{
	struct thread *thread = latest_thread(tasks, tid);

	return thread && !thread_is_gone(thread) ? thread : new_thread(tasks, tid);
}

static struct process *own_process(struct thread *thread)
{
	return &CONTAINER_OF(thread, struct task_slot, thread)->process;
}

/* Makes `leader` the main thread of a process, along with the threads known to be its siblings. */
static struct process *lead(struct task_table *tasks, struct thread *leader)
{
	struct process *guess = process_of(leader);

	if (leader == &tasks->idle || !guess->is_guess)
		return guess;

	struct process *process = own_process(leader);
	process->is_guess = false;
	if (guess != process)
		guess->merged_into = process;
	return process;
}

static bool could_be_in(const struct thread *thread, int32_t pid)
{
	return process_of(thread)->is_guess || process_of(thread)->pid == pid;
}

struct process *task_table_process(struct task_table *tasks, int32_t pid)
{
	struct thread *leader = task_table_thread(tasks, pid);

	return lead(tasks, could_be_in(leader, pid) ? leader : new_thread(tasks, pid));
}

static struct thread *join(struct thread *thread, struct process *process)
{
	if (process_of(thread)->is_guess)
		process_of(thread)->merged_into = process;
	return thread;
}

struct thread *task_table_thread_in(struct task_table *tasks, int32_t tid, int32_t pid)
{
	if (!pid)
		return task_table_thread(tasks, tid);

	struct process *process = task_table_process(tasks, pid);
	struct thread *thread = task_table_thread(tasks, tid);
	return join(could_be_in(thread, pid) ? thread : new_thread(tasks, tid), process);
}

struct process *task_table_latest_process(struct task_table *tasks, int32_t pid)
{
	struct thread *leader = latest_thread(tasks, pid);

	if (!leader || !leader->is_gone || !could_be_in(leader, pid))
		return task_table_process(tasks, pid);

	struct process *process = lead(tasks, leader);
	process->is_gone = true;
	return process;
}

struct thread *task_table_latest_thread_in(struct task_table *tasks, int32_t tid, int32_t pid)
{
	struct thread *thread = latest_thread(tasks, tid);

	if (!pid || !thread || !thread_is_gone(thread) || !could_be_in(thread, pid))
		return task_table_thread_in(tasks, tid, pid);
	return process_of(thread)->is_guess ? join(thread, task_table_latest_process(tasks, pid))
					    : thread;
}

struct thread *task_table_add_apart(struct task_table *tasks, int32_t tid, struct process *process)
{
	if (process && process->pid == tid)
		return (struct thread *)process->first_thread;

	struct thread *thread = add_thread(tasks, tid);
	return join(thread, process ?: lead(tasks, thread));
}

struct thread *task_table_fork(struct task_table *tasks, const struct thread *parent, int32_t pid,
			       int64_t time)
{
	struct thread *child = new_thread(tasks, pid);
	struct process *process = lead(tasks, child);

	process->parent = process_of(parent);
	process->parent_pid = process->parent->pid;
	process->born_at = time;
	return child;
}

struct thread *task_table_clone(struct task_table *tasks, const struct thread *sibling, int32_t tid)
{
	struct thread *thread = new_thread(tasks, tid);

	if (thread != &tasks->idle && sibling != &tasks->idle)
		thread->process = process_of(sibling);
	return thread;
}

void task_table_free_thread(struct task_table *tasks, int32_t tid, int64_t time)
{
	struct thread *thread = latest_thread(tasks, tid);

	if (!thread || thread->is_gone)
		return;
	end_thread(thread);
	if (process_of(thread)->pid == tid && process_of(thread)->died_at == NEVER)
		process_of(thread)->died_at = time;
}

void usage_add(struct usage *sum, const struct usage *more)
{
	sum->cpu += more->cpu;
	sum->wait += more->wait;
	sum->uninterruptible += more->uninterruptible;
	sum->unfinished_cpu += more->unfinished_cpu;
	sum->unfinished_uninterruptible += more->unfinished_uninterruptible;
}

/* A fork may have come from a thread whose process was not known yet. */
static void settle_parent(struct task_table *tasks, struct process *process)
{
	const struct thread *parent = process->parent ? process->parent->first_thread
						      : latest_thread(tasks, process->parent_pid);

	process->parent = parent && parent->tid ? process_of(parent) : NULL;
	if (!process->parent)
		return;
	process->parent_pid = process->parent->pid;
	process->parent->has_children = true;
}

void task_table_total(struct task_table *tasks)
{
	for (size_t i = 0; i < tasks->threads.count; i++) {
		const struct thread *thread = tasks->threads.items[i];
		struct process *process = process_of(thread);

		if (process == &tasks->idle_process)
			continue;
		if (process->thread_count++ == 0)
			diagnostics_check_memory(tasks->diagnostics,
						 ARRAY_PUSH(&tasks->processes, process));
		if (!process->name && thread->tid == process->pid)
			process->name = thread->name;
		usage_add(&process->usage, &thread->usage);
	}
	for (size_t i = 0; i < tasks->processes.count; i++)
		settle_parent(tasks, tasks->processes.items[i]);
}
