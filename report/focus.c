#include "report/focus.h"

#include "base/units.h"

static int64_t time_of_option(struct time_option option, struct period covered, int64_t otherwise)
{
	int64_t ns = (int64_t)MIN(option.ns, LIMIT_TIME - 1);

	if (!option.is_set)
		return otherwise;
	return option.is_from_end ? covered.last - ns : covered.first + ns;
}

static bool check_pid(const struct task_table *tasks, int32_t pid)
{
	int32_t owner = 0;

	for (size_t i = 0; i < tasks->threads.count; i++) {
		const struct thread *thread = tasks->threads.items[i];

		if (process_of(thread)->pid == pid)
			return true;
		if (thread->tid == pid)
			owner = process_of(thread)->pid;
	}
	if (owner)
		diagnostics_refuse(tasks->diagnostics, ESRCH,
				   "%d is a thread of process %d; use --pid %d", pid, owner, owner);
	else
		diagnostics_refuse(tasks->diagnostics, ESRCH, "it has no process %d", pid);
	return false;
}

bool focus_needs_hindsight(const struct focus_options *options, const struct reader *reader)
{
	return options->pids.count || reader->facts.traced_pids.count;
}

static bool choose_processes(struct focus *focus, struct task_table *tasks)
{
	const struct pid_set *chosen = &focus->options->pids;
	const struct pid_set *traced = &focus->replay->reader->facts.traced_pids;

	for (size_t i = 0; i < chosen->count; i++)
		if (!check_pid(tasks, chosen->items[i]))
			return false;
	family_add(tasks, FAMILY_CHOSEN, chosen);
	if (focus->options->with_children)
		family_add_descendants(tasks, FAMILY_CHOSEN);
	family_add(tasks, FAMILY_TRACED, traced);
	family_add_descendants(tasks, FAMILY_TRACED);
	focus->chosen = chosen->count ? FAMILY_CHOSEN : 0;
	focus->scheduled = focus->chosen | (traced->count ? FAMILY_TRACED : 0);
	return true;
}

bool focus_init(struct focus *focus, const struct focus_options *options,
		const struct replay *replay)
{
	struct period covered = replay->reader->covered;

	*focus = (struct focus){ options, replay, covered.first };
	focus->period.first = MAX(time_of_option(options->from, covered, 0), covered.first);
	focus->period.last = MIN(time_of_option(options->to, covered, LIMIT_TIME), covered.last);
	if (replay->hindsight && !choose_processes(focus, &replay->hindsight->tasks))
		return false;
	if (focus->period.first <= focus->period.last)
		return true;
	diagnostics_refuse(
		&replay->reader->diagnostics, ERANGE,
		"--from and --to leave nothing of it: they count from its start, and it is "
		"%s long",
		units_time((uint64_t)(covered.last - covered.first)).text);
	return false;
}
