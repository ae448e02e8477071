#include "report/summary/process_list.h"

struct command_total {
	uint64_t count, longest;
	struct usage usage;
};

static bool is_chosen(const struct focus *focus, const struct process *process)
{
	return focus_has_pid(focus, process->pid) && process->born_at <= focus->period.last &&
	       (process->died_at == NEVER || process->died_at >= focus->period.first);
}

static json_t *moment_json(const struct focus *focus, int64_t time)
{
	return time == NEVER ? json_null() : json_integer(time - focus->origin);
}

static json_t *process_json(const struct focus *focus, const struct process *process)
{
	const struct usage *usage = &process->usage;

	return json_pack("{si so so so si so so so so so so}", "pid", process->pid, "name",
			 json_of_text(name_span(process->name)), "cmdline",
			 json_of_name(process->command_line), "ppid",
			 process->parent_pid ? json_integer(process->parent_pid) : json_null(),
			 "threads", (int)process->thread_count, "cpu_ns", json_of_count(usage->cpu),
			 "unfinished_cpu_ns", json_of_count(usage->unfinished_cpu), "wait_ns",
			 json_of_count(usage->wait), "uninterruptible_ns",
			 json_of_count(usage->uninterruptible), "start_ns",
			 moment_json(focus, process->born_at), "end_ns",
			 moment_json(focus, process->died_at));
}

json_t *process_list_json(const struct focus *focus)
{
	const struct census *census = &focus->replay->census;
	json_t *list = json_array();

	for (size_t i = 0; i < census->processes.count; i++)
		if (is_chosen(focus, census->processes.items[i]))
			json_list_add(&list, process_json(focus, census->processes.items[i]));
	return json_list_sorted(list, "cpu_ns");
}

static void add_to_command(struct command_total *total, const struct process *process)
{
	total->count++;
	total->usage.cpu += process->usage.cpu;
	total->usage.wait += process->usage.wait;
	total->usage.uninterruptible += process->usage.uninterruptible;
	if (process->born_at != NEVER)
		total->longest =
			MAX(total->longest, (uint64_t)(process->died_at - process->born_at));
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
	const struct census *census = &focus->replay->census;
	struct map totals = MAP_OF(struct command_total);
	json_t *list = json_array();

	for (size_t i = 0; i < census->processes.count; i++) {
		const struct process *process = census->processes.items[i];

		if (!is_chosen(focus, process) || process->died_at == NEVER ||
		    (has_births && process->born_at == NEVER))
			continue;

		struct command_total *total = trouble_put(
			census->trouble, &totals, name_without_folder(name_span(process->name)),
			LIMIT_GROUPS, "commands");
		if (total)
			add_to_command(total, process);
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
