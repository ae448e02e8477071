#include "report/replay/census.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/units.h"

#define SMALL_SLAB (64 * KIB)
#define HUGE_SLAB (2 * MIB)

/* Each thread brings a process, which is a guess until the trace says more. */
struct task {
	struct thread thread;
	struct process process;
};

/* Where the latest thread of a tid is kept. NULL: out of memory. */
static struct thread **claim_slot(struct census *census, int32_t tid)
{
	uint32_t number = (uint32_t)tid / CENSUS_PAGE_TIDS;

	if (number >= CENSUS_PAGES)
		return map_put(&census->odd_tids, &tid, sizeof(tid), NULL);
	if (!census->pages[number])
		census->pages[number] = calloc(CENSUS_PAGE_TIDS, sizeof(struct thread *));
	return census->pages[number] ? &census->pages[number][tid % CENSUS_PAGE_TIDS] : NULL;
}

void census_init(struct census *census, struct name_pool *names)
{
	const struct name *idle = name_format(names, "idle");

	*census = (struct census){
		.trouble = names->trouble,
		.odd_tids = MAP_OF(struct thread *),
		.idle = { .name = idle, .has_own_name = true, .process = &census->idle_process },
		.idle_process = { .name = idle, .first_thread = &census->idle },
	};

	struct thread **latest = claim_slot(census, 0);
	if (trouble_check_memory(census->trouble, latest))
		*latest = &census->idle;
}

void census_clear(struct census *census)
{
	for (size_t i = 0; i < census->slabs.count; i++)
		free(census->slabs.items[i]);
	free(census->slabs.items);
	free(census->threads.items);
	free(census->processes.items);
	for (size_t i = 0; i < CENSUS_PAGES; i++)
		free(census->pages[i]);
	map_clear(&census->odd_tids, NULL);
}

/* Never the idle thread, which nothing ends or describes. */
static struct thread *latest_thread(const struct census *census, int32_t tid)
{
	struct thread *const *odd = map_find(&census->odd_tids, &tid, sizeof(tid));

	if (odd)
		return *odd;
	return tid ? census_paged_thread(census, tid) : NULL;
}

static void end_thread(struct thread *thread)
{
	thread->is_gone = true;
	if (process_of(thread)->pid == thread->tid && !process_of(thread)->is_guess)
		process_of(thread)->is_gone = true;
}

/* Events visit threads at random, so on small pages a large census would mostly miss the TLB. */
static bool add_slab(struct census *census)
{
	size_t size = census->slabs.count < HUGE_SLAB / SMALL_SLAB ? SMALL_SLAB : HUGE_SLAB;
	struct task *slab = ARRAY_RESERVE(&census->slabs, 1) ? aligned_alloc(size, size) : NULL;

	if (!slab)
		return false;
	if (size == HUGE_SLAB)
		madvise(slab, size, MADV_HUGEPAGE);
	census->spare_tasks = census->slabs.items[census->slabs.count++] = slab;
	census->spare_count = size / sizeof(*slab);
	return true;
}

static struct thread *new_thread(struct census *census, int32_t tid)
{
	if (!tid)
		return &census->idle;
	if (census->threads.count >= LIMIT_THREADS) {
		trouble_refuse(census->trouble, EFBIG, "it is past the limit of %s threads",
			       units_count(LIMIT_THREADS).text);
		return &census->idle;
	}

	struct thread **latest = claim_slot(census, tid);
	if (!latest || (!census->spare_count && !add_slab(census)) ||
	    !ARRAY_RESERVE(&census->threads, 1)) {
		trouble_check_memory(census->trouble, false);
		return &census->idle;
	}
	if (*latest)
		end_thread(*latest);

	struct task *task = census->spare_tasks++;
	census->spare_count--;
	*task = (struct task){
		{ .tid = tid,
		  .serial = (uint32_t)census->threads.count,
		  .process = &task->process },
		{ .pid = tid,
		  .first_thread = &task->thread,
		  .is_guess = true,
		  .born_at = NEVER,
		  .died_at = NEVER },
	};
	census->threads.items[census->threads.count++] = &task->thread;
	return *latest = &task->thread;
}

struct thread *census_find_thread(struct census *census, int32_t tid)
{
	struct thread *thread = latest_thread(census, tid);

	return thread && !thread_is_gone(thread) ? thread : new_thread(census, tid);
}

static struct process *own_process(struct thread *thread)
{
	return &CONTAINER_OF(thread, struct task, thread)->process;
}

/* Makes `leader` the main thread of a process, along with the threads known to be its siblings. */
static struct process *lead(struct census *census, struct thread *leader)
{
	struct process *guess = process_of(leader);

	if (leader == &census->idle || !guess->is_guess)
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

struct process *census_process(struct census *census, int32_t pid)
{
	struct thread *leader = census_thread(census, pid);

	return lead(census, could_be_in(leader, pid) ? leader : new_thread(census, pid));
}

static struct thread *join(struct thread *thread, struct process *process)
{
	if (process_of(thread)->is_guess)
		process_of(thread)->merged_into = process;
	return thread;
}

struct thread *census_thread_in(struct census *census, int32_t tid, int32_t pid)
{
	if (!pid)
		return census_thread(census, tid);

	struct process *process = census_process(census, pid);
	struct thread *thread = census_thread(census, tid);
	return join(could_be_in(thread, pid) ? thread : new_thread(census, tid), process);
}

struct process *census_latest_process(struct census *census, int32_t pid)
{
	struct thread *leader = latest_thread(census, pid);

	if (!leader || !leader->is_gone || !could_be_in(leader, pid))
		return census_process(census, pid);

	struct process *process = lead(census, leader);
	process->is_gone = true;
	return process;
}

struct thread *census_latest_thread_in(struct census *census, int32_t tid, int32_t pid)
{
	struct thread *thread = latest_thread(census, tid);

	if (!pid || !thread || !thread_is_gone(thread) || !could_be_in(thread, pid))
		return census_thread_in(census, tid, pid);
	return process_of(thread)->is_guess ? join(thread, census_latest_process(census, pid))
					    : thread;
}

struct thread *census_fork(struct census *census, const struct thread *parent, int32_t pid,
			   int64_t time)
{
	struct thread *child = new_thread(census, pid);
	struct process *process = lead(census, child);

	process->parent = process_of(parent);
	process->parent_pid = process->parent->pid;
	process->born_at = time;
	return child;
}

struct thread *census_clone(struct census *census, const struct thread *sibling, int32_t tid)
{
	struct thread *thread = new_thread(census, tid);

	if (thread != &census->idle && sibling != &census->idle)
		thread->process = process_of(sibling);
	return thread;
}

void census_free_thread(struct census *census, int32_t tid, int64_t time)
{
	struct thread *thread = latest_thread(census, tid);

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
static void settle_parent(struct census *census, struct process *process)
{
	const struct thread *parent = process->parent ? process->parent->first_thread
						      : latest_thread(census, process->parent_pid);

	process->parent = parent && parent->tid ? process_of(parent) : NULL;
	if (!process->parent)
		return;
	process->parent_pid = process->parent->pid;
	process->parent->has_children = true;
}

void census_total(struct census *census)
{
	for (size_t i = 0; i < census->threads.count; i++) {
		const struct thread *thread = census->threads.items[i];
		struct process *process = process_of(thread);

		if (process == &census->idle_process)
			continue;
		if (process->thread_count++ == 0)
			trouble_check_memory(census->trouble,
					     ARRAY_PUSH(&census->processes, process));
		if (!process->name && thread->tid == process->pid)
			process->name = thread->name;
		usage_add(&process->usage, &thread->usage);
	}
	for (size_t i = 0; i < census->processes.count; i++)
		settle_parent(census, census->processes.items[i]);
}
