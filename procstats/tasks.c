#include "procstats/tasks.h"

#include "base/clock.h"
#include "base/macros.h"

#define TASK_BYTES (sizeof(struct task) + 96) /* with its slot in the map */
#define MIN_GROWTH (128 * KIB)
#define EVICTION_STEPS 8
/* An exited task is mentioned once more, when its parent has reaped it. */
#define ZOMBIE_NS (10 * NS_PER_S)

void tasks_set_command(struct tasks *tasks, struct task *task, struct command *command)
{
	struct command *old = task->command;

	if (command && command->holders++ == 0)
		tasks->bytes += command->size;
	task->command = command;
	if (old && --old->holders == 0) {
		tasks->bytes -= old->size;
		free(old);
	}
}

static void free_task(struct tasks *tasks, struct task *task)
{
	tasks_set_command(tasks, task, NULL);
	tasks->bytes -= TASK_BYTES;
	free(task->nested_ids);
	free(task);
}

void tasks_clear(struct tasks *tasks)
{
	MAP_FOR_EACH(task_link, slot, &tasks->newest) {
		while (*slot) {
			struct task *task = *slot;

			*slot = task->earlier;
			free_task(tasks, task);
		}
	}
	map_clear(&tasks->newest, NULL);
	free(tasks->due.items);
	tasks->due = (task_list){ 0 };
}

struct task *tasks_newest(const struct tasks *tasks, int32_t tid)
{
	struct task **slot = map_find(&tasks->newest, &tid, sizeof(tid));

	return slot ? *slot : NULL;
}

struct task *tasks_add(struct tasks *tasks, int32_t tid, uint64_t since_ns)
{
	struct task **link = map_put(&tasks->newest, &tid, sizeof(tid), NULL);
	struct task *task = link ? calloc(1, sizeof(*task)) : NULL;

	if (!task)
		return NULL;
	for (; *link && (*link)->since_ns > since_ns; link = &(*link)->earlier)
		task->freed_ns = (*link)->since_ns;
	if (*link && !(*link)->freed_ns)
		(*link)->freed_ns = since_ns;
	task->tid = tid;
	task->since_ns = since_ns;
	task->earlier = *link;
	*link = task;
	tasks->bytes += TASK_BYTES;
	return task;
}

struct task *tasks_at(struct tasks *tasks, int32_t tid, uint64_t time_ns)
{
	struct task *task = tasks_newest(tasks, tid);
	struct task *later = NULL;

	for (; task && task->since_ns > time_ns; task = task->earlier)
		later = task;
	if (task && (!task->freed_ns || task->freed_ns >= time_ns))
		return task;
	if (later && !later->birth_reporters && later->start_ns <= time_ns) {
		later->since_ns = time_ns;
		return later;
	}
	return tasks_add(tasks, tid, time_ns);
}

static void make_due(struct tasks *tasks, struct task *task)
{
	if (task->is_wanted && !task->is_written && !task->is_due) {
		task->is_due = ARRAY_PUSH(&tasks->due, task);
		task->is_wanted = task->is_due; /* so that the next mention tries again */
	}
}

void tasks_want(struct tasks *tasks, struct task *task, uint64_t needed_ns)
{
	if (!task->needed_ns)
		task->unneeded_ns = tasks->batch_from_ns;
	task->needed_ns = MAX(task->needed_ns, needed_ns);
	task->is_wanted = true;
	make_due(tasks, task);
}

void tasks_touch(struct tasks *tasks, struct task *task)
{
	task->is_written = false;
	task->described_in = (struct file_set){ 0 };
	make_due(tasks, task);
}

void tasks_mention(struct tasks *tasks, const int32_t *tids, size_t count, uint64_t from_ns,
		   uint64_t now_ns)
{
	for (size_t i = 0; i < count; i++) {
		struct task *task = tasks_newest(tasks, tids[i]);

		if (UNLIKELY(!task || (task->freed_ns && task->freed_ns < from_ns))) {
			task = tids[i] > 0 ? tasks_add(tasks, tids[i], now_ns) : NULL;
			if (!task)
				continue;
		}
		if (UNLIKELY(!task->is_wanted))
			tasks_want(tasks, task, now_ns);
		task->needed_ns = now_ns;
		task->is_mentioned = true;
	}
}

void tasks_forget_written(struct tasks *tasks)
{
	TASKS_FOR_EACH(task, tasks) {
		task->is_wanted = task->is_due;
		task->is_written = false;
	}
}

static bool is_gone(const struct task *task, uint64_t settled_ns)
{
	uint64_t freed_ns = task->freed_ns ?: task->process ? task->process->freed_ns : 0;

	if (freed_ns)
		return freed_ns < settled_ns;
	return task->exited_ns && task->exited_ns + (task->needed_ns ? ZOMBIE_NS : 0) < settled_ns;
}

/* Grandparents are left out, or a line of processes that each start the next would all stay. */
static void keep(struct task *task)
{
	task->is_marked = true;
	if (task->creator)
		task->creator->is_marked = true;
	if (task->process)
		task->process->is_marked = true;
	if (task->process && task->process->parent)
		task->process->parent->is_marked = true;
}

static struct task *if_kept(struct task *task)
{
	return task && task->is_marked ? task : NULL;
}

static bool is_unnamed(const struct task *task)
{
	return task->is_mentioned && !task->was_named;
}

static void remove_unmarked(struct tasks *tasks, uint64_t horizon_ns)
{
	TASKS_FOR_EACH(task, tasks) {
		task->process = if_kept(task->process);
		task->parent = if_kept(task->parent);
		task->creator = if_kept(task->creator);
	}
	MAP_FOR_EACH(task_link, slot, &tasks->newest) {
		for (struct task **link = slot; *link;) {
			struct task *task = *link;

			if (task->is_marked) {
				task->is_marked = false;
				link = &task->earlier;
				continue;
			}
			if (task->needed_ns >= horizon_ns ||
			    (task->polled_ns && task->polled_ns >= tasks->polls_from_ns))
				tasks->evicted_until_ns =
					MAX(tasks->evicted_until_ns, task->needed_ns);
			tasks->forgotten_unnamed += is_unnamed(task);
			*link = task->earlier;
			free_task(tasks, task);
		}
		if (!*slot)
			map_remove(&tasks->newest, slot);
	}
}

struct sweep {
	uint64_t horizon_ns, settled_ns;
	uint64_t cut_ns; /* what was last needed before this goes */
	bool takes_living;
};

static void run_sweep(struct tasks *tasks, const struct sweep *sweep)
{
	TASKS_FOR_EACH(task, tasks) {
		uint64_t needed_ns = task->needed_ns;

		if (task->is_scanned)
			needed_ns = MAX(needed_ns, MAX(task->exited_ns, task->freed_ns));
		bool is_in_polls = task->polled_ns && task->polled_ns >= tasks->polls_from_ns &&
				   !sweep->takes_living;
		if (task->is_due || is_in_polls || (needed_ns && needed_ns >= sweep->cut_ns) ||
		    !(sweep->takes_living || is_gone(task, sweep->settled_ns)))
			keep(task);
	}
	remove_unmarked(tasks, sweep->horizon_ns);
}

/* The longest unmentioned go first, and the dead before the living. */
static void evict(struct tasks *tasks, struct sweep *sweep)
{
	uint64_t oldest_ns = UINT64_MAX;
	uint64_t newest_ns = 0;

	TASKS_FOR_EACH(task, tasks) {
		if (task->needed_ns) {
			oldest_ns = MIN(oldest_ns, task->needed_ns);
			newest_ns = MAX(newest_ns, task->needed_ns);
		}
	}
	oldest_ns = MIN(oldest_ns, newest_ns);
	sweep->settled_ns = UINT64_MAX;
	for (unsigned step = 0; step < 2 * EVICTION_STEPS; step++) {
		if (tasks->bytes <= tasks->byte_limit / 4 * 3)
			break;
		sweep->takes_living = step >= EVICTION_STEPS;
		sweep->cut_ns = oldest_ns + ((newest_ns - oldest_ns) / EVICTION_STEPS + 1) *
						    (step % EVICTION_STEPS + 1);
		run_sweep(tasks, sweep);
	}
}

void tasks_sweep(struct tasks *tasks, uint64_t horizon_ns, uint64_t settled_ns)
{
	struct sweep sweep = { horizon_ns, settled_ns, horizon_ns };
	size_t growth = MAX(tasks->bytes_after_sweep / 4, MIN_GROWTH);

	if (tasks->bytes <= MIN(tasks->bytes_after_sweep + growth, tasks->byte_limit))
		return;
	run_sweep(tasks, &sweep);
	if (tasks->bytes > tasks->byte_limit / 8 * 7)
		evict(tasks, &sweep);
	tasks->bytes_after_sweep = tasks->bytes;
}

uint64_t tasks_count_unnamed(const struct tasks *tasks)
{
	uint64_t count = tasks->forgotten_unnamed;

	TASKS_FOR_EACH(task, tasks)
		count += is_unnamed(task);
	return count;
}
