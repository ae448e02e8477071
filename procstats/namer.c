#include "procstats/namer.h"

#include "base/clock.h"
#include "procstats/learn.h"

#define MAX_QUEUED_FACTS 32768
/* A little over the longest drain period. */
#define MAX_FTRACE_DELAY_NS (65 * NS_PER_S)

void namer_init(struct namer *namer, const struct source_env *env,
		const struct procstats_settings *settings)
{
	*namer = (struct namer){
		.env = env,
		.settings = settings,
		.tasks = TASKS_INIT,
		.tree = {
			.trace_config = env->trace_config,
			.names_threads = settings->names_threads,
			.names_parents = env->options->pid_count == 0,
			.records_age = settings->records_age,
			.skips_main_threads = settings->skips_main_threads,
		},
	};
	namer->tasks.names_threads = settings->names_threads;
	sequence_init_names(&namer->tree.sequence, env->writer);
	for (size_t i = 0; i < env->options->pid_count; i++) {
		struct task *task = tasks_at(&namer->tasks, env->options->pids[i], clock_boot_ns());

		if (task)
			task->is_followed = true;
	}
}

void namer_clear(struct namer *namer)
{
	tasks_clear(&namer->tasks);
	fact_list_clear(&namer->queue);
	free(namer->lookups.items);
}

static void learn_until(struct namer *namer, uint64_t time_ns)
{
	fact_list *queue = &namer->queue;
	size_t count = 0;

	fact_list_sort(queue);
	while (count < queue->count && queue->items[count].time_ns <= time_ns)
		learn_fact(&namer->tasks, &queue->items[count++]);
	fact_list_drop(queue, count);
}

static bool needs_reading(const struct namer *namer, const struct task *task)
{
	if (task->is_read || task->is_awaited || task_has_ended(task) ||
	    !namer->settings->reads_proc)
		return false;
	/* Its birth tells all of a thread, except for its ids in a container. */
	return !task->process || task_is_process(task) || !task->stamp_ns ||
	       task->process->nested_ids || (namer->settings->names_threads && !task->has_comm);
}

static void ask_for(struct namer *namer, struct task *task)
{
	task->is_read = true;
	task->is_awaited = task->is_awaited || ARRAY_PUSH(&namer->lookups, task->tid);
}

/* Asks for what the task's entry lacks, and wants the tasks that the entry refers to. */
static void prepare(struct namer *namer, struct task *task)
{
	struct tasks *tasks = &namer->tasks;

	learn_from_creator(tasks, task);
	if (needs_reading(namer, task))
		ask_for(namer, task);
	if (task->creator && needs_reading(namer, task->creator))
		ask_for(namer, task->creator);
	if (task->process && !task_is_process(task))
		tasks_want(tasks, task->process, task->needed_ns);
	if (task->parent && namer->tree.names_parents)
		tasks_want(tasks, task->parent, task->needed_ns);
}

static bool is_waiting(const struct task *task)
{
	bool may_inherit = task->birth_reporters && !task->command && !task->exec_ns;

	return task->is_awaited || (task->creator && task->creator->is_awaited) ||
	       (task->process && task->process->is_awaited) ||
	       (may_inherit && task->parent && task->parent->is_awaited);
}

static void write_due(struct namer *namer, uint64_t now_ns)
{
	task_list *due = &namer->tasks.due;
	size_t waiting = 0;

	if (!due->count)
		return;
	for (size_t i = 0; i < due->count; i++)
		prepare(namer, due->items[i]);
	for (size_t i = 0; i < due->count; i++) {
		struct task *task = due->items[i];

		if (is_waiting(task)) {
			due->items[i] = due->items[waiting];
			due->items[waiting++] = task;
		} else {
			task->is_due = false;
			task->is_written = task_is_known(task);
			/* A thread's nested ids rely on its process for as long as a buffer has
			 * them. */
			if (task->nested_ids)
				task->needed_ns = now_ns;
		}
	}
	task_list ready = { due->items + waiting, due->count - waiting };
	tree_write(&namer->tree, &ready);
	due->count = waiting;
}

uint64_t namer_polls_horizon(const struct namer *namer)
{
	uint64_t horizon_ns = UINT64_MAX;

	for (size_t i = 0; i < namer->settings->pollers.count; i++)
		horizon_ns = MIN(horizon_ns,
				 sequence_horizon(&namer->settings->pollers.items[i].sequence));
	return horizon_ns;
}

static void write_and_sweep(struct namer *namer, uint64_t now_ns)
{
	uint64_t settled_ns = now_ns;

	write_due(namer, now_ns);
	if (namer->settings->follows_kernel)
		settled_ns = MAX(namer->complete_ns, now_ns - MIN(now_ns, MAX_FTRACE_DELAY_NS));
	namer->tasks.polls_from_ns = namer_polls_horizon(namer);
	tasks_sweep(&namer->tasks, writer_horizon(namer->env->writer), settled_ns);
}

static void queue_change(struct namer *namer, const struct task_change *change, uint64_t now_ns)
{
	struct fact fact = {
		.time_ns = change->time_ns,
		.mentioned_ns = now_ns,
		.reporter = REPORTER_EVENTS,
		.tid = change->tid,
	};

	switch (change->kind) {
	case TASK_NEW_PROCESS:
	case TASK_NEW_THREAD:
		fact.kind = FACT_BORN;
		fact.tgid = change->kind == TASK_NEW_PROCESS ? change->tid : 0;
		fact.creator = change->actor;
		if (change->comm[0])
			fact_set_comm(&fact, change->comm);
		break;
	case TASK_RENAMED:
		fact.kind = FACT_RENAMED;
		fact_set_comm(&fact, change->comm);
		break;
	case TASK_EXECUTED:
		fact.kind = FACT_EXECUTED;
		fact.tgid = change->tid;
		if (change->path && change->path[0])
			fact.command = command_new(span_of_text(change->path), false);
		break;
	case TASK_FREED:
		fact.kind = FACT_FREED;
		break;
	}
	fact_list_add(&namer->queue, &fact);
}

void namer_see(struct namer *namer, const struct seen *seen)
{
	uint64_t now_ns = clock_boot_ns();
	uint64_t from_ns = seen->unread_from_ns ?: namer->complete_ns;

	for (size_t i = 0; i < seen->change_count; i++)
		queue_change(namer, &seen->changes[i], now_ns);
	namer->complete_ns = MAX(namer->complete_ns, seen->complete_until_ns);
	if (namer->queue.count && seen->complete_until_ns)
		learn_until(namer, seen->complete_until_ns);
	if (namer->queue.count > MAX_QUEUED_FACTS)
		learn_until(namer, UINT64_MAX);
	tasks_mention(&namer->tasks, seen->tids, seen->tid_count, from_ns, now_ns);
	if (seen->complete_until_ns || namer->tasks.due.count > MAX_QUEUED_FACTS)
		write_and_sweep(namer, now_ns);
	namer->tasks.batch_from_ns = now_ns;
}

/* With no kernel events, polls are the only news of execs and exits. */
static void infer_changes(struct namer *namer, const sample_list *samples, uint64_t began_ns)
{
	for (size_t i = 0; i < samples->count; i++) {
		const struct sample *sample = &samples->items[i];
		struct task *task = tasks_newest(&namer->tasks, sample->pid);

		if (task && task->has_comm && sample->comm[0] &&
		    strcmp(task->comm, sample->comm) != 0)
			ask_for(namer, task);
	}
	TASKS_FOR_EACH(task, &namer->tasks) {
		bool is_polled = task->is_mentioned && !task->is_kthread && task_is_process(task);

		if (is_polled && task->needed_ns < began_ns && !task_has_ended(task))
			task->freed_ns = task->needed_ns;
	}
}

void namer_see_samples(struct namer *namer, const sample_list *samples, uint64_t began_ns)
{
	uint64_t now_ns = clock_boot_ns();

	for (size_t i = 0; i < samples->count; i++) {
		tasks_mention(&namer->tasks, &samples->items[i].pid, 1, began_ns, now_ns);

		struct task *task = tasks_newest(&namer->tasks, samples->items[i].pid);
		if (task)
			task->polled_ns = now_ns;
	}
	if (!namer->settings->follows_kernel)
		infer_changes(namer, samples, began_ns);
}

void namer_settle(struct namer *namer)
{
	learn_until(namer, UINT64_MAX);
	write_and_sweep(namer, clock_boot_ns());
}

void namer_stop_waiting(struct namer *namer)
{
	namer->lookups.count = 0;
	TASKS_FOR_EACH(task, &namer->tasks)
		task->is_awaited = false;
	write_due(namer, clock_boot_ns());
}

void namer_recheck(struct namer *namer)
{
	TASKS_FOR_EACH(task, &namer->tasks)
		if (task->is_scanned && !task_has_ended(task))
			ask_for(namer, task);
}

void namer_list_followed(const struct namer *namer, pid_list *pids)
{
	TASKS_FOR_EACH(task, &namer->tasks)
		if (task->is_followed && !task->freed_ns &&
		    (!task->process || task_is_process(task)))
			(void)ARRAY_PUSH(pids, task->tid);
}
