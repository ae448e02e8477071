#include "procstats/learn.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/macros.h"

/* The two reports of one birth or exec are microseconds apart, unless the task is preempted. */
#define SAME_EVENT_NS (500 * NS_PER_MS)
#define CLOCK_SLACK_NS NS_PER_MS

static uint64_t distance(uint64_t a, uint64_t b)
{
	return a > b ? a - b : b - a;
}

static void stamp(struct task *task, uint64_t time_ns)
{
	task->stamp_ns = MAX(task->stamp_ns, time_ns);
}

static void set_process(struct tasks *tasks, struct task *task, const struct fact *fact)
{
	if (task->process || fact->tgid <= 0)
		return;
	task->process = fact->tgid == task->tid ? task : tasks_at(tasks, fact->tgid, fact->time_ns);
	if (task->process && !task->process->process)
		task->process->process = task->process;
	tasks_touch(tasks, task);
}

static void set_parent(struct tasks *tasks, struct task *task, const struct fact *fact)
{
	if (!task_is_process(task) || fact->ppid <= 0 || fact->ppid == task->tid)
		return;
	struct task *parent = tasks_at(tasks, fact->ppid, fact->time_ns);
	if (!parent || parent == task->parent)
		return;
	if (!parent->process)
		parent->process = parent;
	task->parent = parent;
	tasks_touch(tasks, task);
}

/* Returns whether the name changed. */
static bool set_comm(struct tasks *tasks, struct task *task, const struct fact *fact)
{
	if (!fact->has_comm || fact->time_ns < task->comm_ns)
		return false;
	task->comm_ns = fact->time_ns;
	if (task->has_comm && strcmp(task->comm, fact->comm) == 0)
		return false;
	memcpy(task->comm, fact->comm, sizeof(task->comm));
	task->has_comm = true;
	if (tasks->names_threads || task_is_process(task))
		tasks_touch(tasks, task);
	return true;
}

static void set_command(struct tasks *tasks, struct task *task, struct fact *fact)
{
	const struct command *old = task->command;
	const struct command *new = fact->command;

	task->command_ns = MAX(task->command_ns, fact->time_ns);
	if (old && new && old->size == new->size &&
	    old->is_comm == new->is_comm &&memcmp(old->text, new->text, new->size) == 0)
		return;
	tasks_set_command(tasks, task, TAKE(fact->command));
	tasks_touch(tasks, task);
}

void learn_from_creator(struct tasks *tasks, struct task *task)
{
	struct task *owner = task->creator ? task->creator->process : NULL;

	if (owner) {
		task->creator = NULL;
		if (!task->process)
			task->process = owner;
		else if (task_is_process(task) && !task->parent && owner != task)
			task->parent = owner;
	}

	const struct task *parent = task->parent;
	if (!parent || !task->birth_reporters)
		return;
	task->is_followed |= parent->is_followed;
	if (!task->has_uid && parent->has_uid) {
		task->has_uid = true;
		task->uid = parent->uid;
		task->is_kthread = parent->is_kthread && !task->exec_ns;
	}
	if (!task->command && !task->exec_ns && parent->exec_ns <= task->since_ns &&
	    parent->command && !parent->command->is_comm)
		tasks_set_command(tasks, task, parent->command);
}

/* The task whose birth the other reporter told at nearly this time. */
static struct task *find_twin(struct task *task, const struct fact *birth)
{
	uint64_t best_ns = SAME_EVENT_NS;
	struct task *twin = NULL;

	for (; task && task->since_ns + SAME_EVENT_NS > birth->time_ns; task = task->earlier) {
		if (task->birth_reporters && !(task->birth_reporters & birth->reporter) &&
		    (!task_has_ended(task) ||
		     (task->exited_ns ?: task->freed_ns) >= birth->time_ns) &&
		    distance(task->since_ns, birth->time_ns) < best_ns) {
			best_ns = distance(task->since_ns, birth->time_ns);
			twin = task;
		}
	}
	return twin;
}

static struct task *find_newborn(struct tasks *tasks, const struct fact *birth)
{
	struct task *newest = tasks_newest(tasks, birth->tid);
	struct task *next = NULL;
	struct task *task = find_twin(newest, birth);

	if (task)
		return task;
	for (task = newest; task && task->since_ns >= birth->time_ns; task = task->earlier)
		next = task;
	if (!next || next->birth_reporters || next->start_ns > birth->time_ns + CLOCK_SLACK_NS)
		return tasks_add(tasks, birth->tid, birth->time_ns);
	/* It was mentioned or read before the news of its birth came. */
	next->since_ns = birth->time_ns;
	if (task && (!task->freed_ns || task->freed_ns > birth->time_ns))
		task->freed_ns = birth->time_ns;
	return next;
}

static void learn_birth(struct tasks *tasks, struct task *task, const struct fact *fact)
{
	task->birth_reporters |= fact->reporter;
	if (!task->parent)
		set_parent(tasks, task, fact);
	set_comm(tasks, task, fact);
	if (fact->creator > 0 && fact->creator != task->tid &&
	    (!task->process || (task_is_process(task) && !task->parent)))
		task->creator = tasks_at(tasks, fact->creator, fact->time_ns);
	learn_from_creator(tasks, task);
	/* The connector tells of a fork before task_newtask does, so its time is too early. */
	if (fact->reporter == REPORTER_EVENTS) {
		stamp(task, fact->time_ns + AFTER_EVENT_NS);
		tasks_touch(tasks, task);
	}
}

static void learn_rename(struct tasks *tasks, struct task *task, const struct fact *fact)
{
	bool is_new = set_comm(tasks, task, fact);

	if (fact->time_ns < task->command_ns || (!is_new && fact->reporter != REPORTER_EVENTS))
		return;
	stamp(task, fact->time_ns + AFTER_EVENT_NS);
	if (!task_is_process(task))
		return;
	/* Readers now call the process by this name, and it may have a new title as well. */
	if (task->command && task->command->is_comm)
		tasks_set_command(tasks, task, NULL);
	task->is_read = false;
	tasks_touch(tasks, task);
}

static void learn_exec(struct tasks *tasks, struct task *task, struct fact *fact)
{
	bool is_twin = task->exec_ns && !(task->exec_reporters & fact->reporter) &&
		       distance(task->exec_ns, fact->time_ns) < SAME_EVENT_NS;

	if (fact->time_ns + CLOCK_SLACK_NS < task->exec_ns && !is_twin)
		return;
	task->exec_reporters = fact->reporter | (is_twin ? task->exec_reporters : 0);
	task->exec_ns = MAX(task->exec_ns, fact->time_ns);
	task->is_kthread = false;
	/* When another thread calls exec, the main thread exits and hands over its tid. */
	if (task->exited_ns < fact->time_ns)
		task->exited_ns = 0;
	stamp(task, fact->time_ns + AFTER_EVENT_NS);

	/* Until /proc is read, the program's path stands in for the command line. */
	bool is_news = !is_twin && fact->time_ns >= task->command_ns;
	if (is_news)
		task->is_read = false;
	if (is_news || (fact->command && (!task->command || task->command->is_comm)))
		set_command(tasks, task, fact);
}

static void learn_status(struct tasks *tasks, struct task *task, struct fact *fact)
{
	if (task_is_process(task) && (!task->has_uid || task->uid != fact->uid))
		tasks_touch(tasks, task);
	task->has_uid = true;
	task->uid = fact->uid;
	task->is_kthread = fact->is_kthread;
	set_parent(tasks, task, fact);
	if (fact->nested_ids && !task->nested_ids) {
		task->nested_ids = TAKE(fact->nested_ids);
		tasks_touch(tasks, task);
	}
}

static void learn_reading(struct tasks *tasks, struct task *task, struct fact *fact)
{
	/* A zombie shows only its name, which says less than what is known. */
	bool tells_more = fact->command &&
			  (!fact->command->is_comm || !task->command || task->command->is_comm);

	if (fact->time_ns < task->exec_ns)
		return;
	stamp(task, fact->time_ns);
	task->is_read |= fact->time_ns >= task->comm_ns;
	task->start_ns = task->start_ns ?: fact->start_ns;
	set_comm(tasks, task, fact);
	if (fact->has_status)
		learn_status(tasks, task, fact);
	if (tells_more && task_is_process(task) && fact->time_ns >= task->command_ns)
		set_command(tasks, task, fact);
	if (fact->is_scanned) {
		task->is_scanned = true;
		tasks_want(tasks, task, fact->time_ns);
	}
}

/* Whether the tid must have been reused without anybody telling. */
static bool is_another(const struct task *task, const struct fact *fact)
{
	if (fact->tgid && task->process && task->process->tid != fact->tgid)
		return true;
	return fact->start_ns > task->since_ns + CLOCK_SLACK_NS;
}

static struct task *find_subject(struct tasks *tasks, const struct fact *fact)
{
	if (fact->kind == FACT_BORN)
		return find_newborn(tasks, fact);
	struct task *task = tasks_at(tasks, fact->tid, fact->time_ns);
	if (!task || !is_another(task, fact))
		return task;
	/* All that is certain of the old one is the last time that it was seen. */
	task->freed_ns = MAX(task->stamp_ns, task->since_ns);
	return tasks_add(tasks, fact->tid, fact->time_ns);
}

static void end_waiting(struct tasks *tasks, int32_t tid)
{
	for (struct task *task = tasks_newest(tasks, tid); task; task = task->earlier)
		task->is_awaited = false;
}

static void learn_absence(struct tasks *tasks, const struct fact *fact)
{
	struct task *task = tasks_newest(tasks, fact->tid);

	if (task && MAX(task->since_ns, task->stamp_ns) <= fact->time_ns && !task_has_ended(task))
		task->exited_ns = MAX(MAX(task->stamp_ns, task->since_ns), task->needed_ns);
}

void learn_fact(struct tasks *tasks, struct fact *fact)
{
	if (fact->kind == FACT_READ || fact->kind == FACT_MISSING)
		end_waiting(tasks, fact->tid);
	if (fact->kind == FACT_MISSING) {
		learn_absence(tasks, fact);
		return;
	}
	struct task *task = fact->tid > 0 ? find_subject(tasks, fact) : NULL;
	if (!task)
		return;
	set_process(tasks, task, fact);
	switch (fact->kind) {
	case FACT_BORN:
		learn_birth(tasks, task, fact);
		break;
	case FACT_RENAMED:
		learn_rename(tasks, task, fact);
		break;
	case FACT_EXECUTED:
		learn_exec(tasks, task, fact);
		break;
	case FACT_READ:
		learn_reading(tasks, task, fact);
		break;
	case FACT_EXITED:
		task->exited_ns = fact->time_ns;
		task->stamp_ns = task->stamp_ns ?: fact->time_ns;
		break;
	default:
		task->freed_ns = fact->time_ns;
		break;
	}
	/* Readers ignore the freeing of a task that nothing else mentions. */
	if (fact->mentioned_ns && fact->kind != FACT_FREED) {
		task->is_mentioned = true;
		tasks_want(tasks, task, fact->mentioned_ns);
	}
}
