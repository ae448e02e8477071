#include "report/summary/process_list.h"

#include "report/workload.h"

struct command_total {
	uint64_t count, longest;
	struct usage usage;
};

bool process_is_listed(const struct focus *focus, const struct process *process)
{
	return focus_has_process(focus, process) && process->born_at <= focus->period.last &&
	       (process->died_at == NEVER || process->died_at >= focus->period.first);
}

static json_t *moment_json(const struct focus *focus, int64_t time)
{
	return time == NEVER ? json_null() : json_integer(time - focus->origin);
}

static uint64_t lifetime(const struct focus *focus, const struct process *process)
{
	int64_t end =
		process->died_at == NEVER ? focus->replay->reader->covered.last : process->died_at;

	return process->born_at == NEVER ? 0 : (uint64_t)MAX(end - process->born_at, 0);
}

json_t *process_json(const struct focus *focus, const struct process *process)
{
	const struct usage *usage = &process->usage;

	json_t *own = json_pack(
		"{si so so so si so so so so so so so so}", "pid", process->pid, "name",
		json_of_text(name_span(process->name)), "cmdline",
		json_of_name(process->command_line), "ppid",
		process->parent_pid ? json_integer(process->parent_pid) : json_null(), "threads",
		(int)process->thread_count, "cpu_ns", json_of_count(usage->cpu), "wait_ns",
		json_of_count(usage->wait), "uninterruptible_ns",
		json_of_count(usage->uninterruptible), "unfinished_cpu_ns",
		json_of_count(usage->unfinished_cpu), "unfinished_uninterruptible_ns",
		json_of_count(usage->unfinished_uninterruptible), "start_ns",
		moment_json(focus, process->born_at), "end_ns",
		moment_json(focus, process->died_at), "lived_ns",
		process->born_at == NEVER ? json_null() : json_of_count(lifetime(focus, process)));

	return json_joined(own, workload_json(&focus->replay->reader->names, process->cgroup));
}

json_t *process_list_json(const struct focus *focus)
{
	const struct task_table *tasks = &focus->replay->tasks;
	json_t *list = json_array();

	for (size_t i = 0; i < tasks->processes.count; i++)
		if (process_is_listed(focus, tasks->processes.items[i]))
			json_list_add(&list, process_json(focus, tasks->processes.items[i]));
	return json_list_sorted(list, "cpu_ns");
}

static json_t *command_json(const struct command_total *total)
{
	return json_pack("{so so so so so so}", "name", json_of_text(map_key(total)), "count",
			 json_of_count(total->count), "cpu_ns", json_of_count(total->usage.cpu),
			 "wait_ns", json_of_count(total->usage.wait), "uninterruptible_ns",
			 json_of_count(total->usage.uninterruptible), "longest_ns",
			 total->longest ? json_of_count(total->longest) : json_null());
}

json_t *command_list_json(const struct focus *focus, bool has_births)
{
	const struct task_table *tasks = &focus->replay->tasks;
	struct map totals = MAP_OF(struct command_total);
	json_t *list = json_array();

	for (size_t i = 0; i < tasks->processes.count; i++) {
		const struct process *process = tasks->processes.items[i];

		if (!process_is_listed(focus, process) || process->died_at == NEVER ||
		    (has_births && process->born_at == NEVER))
			continue;

		struct command_total *total = diagnostics_put(
			tasks->diagnostics, &totals, name_without_folder(name_span(process->name)),
			LIMIT_GROUPS, "commands");
		if (!total)
			continue;
		total->count++;
		total->longest = MAX(total->longest, lifetime(focus, process));
		usage_add(&total->usage, &process->usage);
	}
	MAP_FOR_EACH(struct command_total, total, &totals)
		json_list_add(&list, command_json(total));
	map_clear(&totals, NULL);
	return json_list_sorted(list, "cpu_ns");
}

json_t *process_brief_json(const struct process *process)
{
	if (!process)
		return json_null();
	if (process->merged_into)
		process = process->merged_into;
	return json_pack("{si so}", "pid", process->pid, "name",
			 json_of_text(name_span(process->name)));
}
