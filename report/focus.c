#include "report/focus.h"

#include "base/units.h"

static int64_t time_of_option(struct time_option option, struct period covered, int64_t otherwise)
{
	int64_t ns = (int64_t)MIN(option.ns, LIMIT_TIME - 1);

	if (!option.is_set)
		return otherwise;
	return option.is_from_end ? covered.last - ns : covered.first + ns;
}

static bool check_pid(const struct replay *replay, int32_t pid)
{
	const struct hindsight *thread = NULL;

	for (size_t i = 0; i < replay->hindsight.count; i++) {
		if (replay->hindsight.items[i].pid == pid)
			return true;
		if (replay->hindsight.items[i].tid == pid)
			thread = &replay->hindsight.items[i];
	}
	if (thread)
		trouble_refuse(&replay->reader->trouble, ESRCH,
			       "%d is a thread of process %d; use --pid %d", pid, thread->pid,
			       thread->pid);
	trouble_refuse(&replay->reader->trouble, ESRCH, "it has no process %d", pid);
	return false;
}

bool focus_init(struct focus *focus, const struct focus_options *options,
		const struct replay *replay)
{
	struct period covered = replay->reader->covered;

	*focus = (struct focus){ options, replay, covered.first };
	focus->period.first = MAX(time_of_option(options->from, covered, 0), covered.first);
	focus->period.last = MIN(time_of_option(options->to, covered, LIMIT_TIME), covered.last);
	for (size_t i = 0; i < options->pid_count; i++)
		if (!check_pid(replay, options->pids[i]))
			return false;
	if (focus->period.first <= focus->period.last)
		return true;
	trouble_refuse(&replay->reader->trouble, ERANGE,
		       "--from and --to leave nothing of it: they count from its start, and it is "
		       "%s long",
		       units_time((uint64_t)(covered.last - covered.first)).text);
	return false;
}

bool focus_has_pid(const struct focus *focus, int32_t pid)
{
	for (size_t i = 0; i < focus->options->pid_count; i++)
		if (focus->options->pids[i] == pid)
			return true;
	return !focus->options->pid_count;
}
