#include "report/summary/workload_list.h"

#include "report/summary/process_list.h"
#include "report/workload.h"

struct workload_key {
	const struct name *name;
	uint64_t level;
};

struct workload_total {
	struct workload_key key;
	uint64_t process_count, throttled;
	struct usage usage;
	const struct process *busiest;
};

static void add_process(struct reader *reader, struct map *totals, const struct process *process)
{
	struct workload workload = workload_of(&reader->names, process->cgroup->path);

	for (unsigned level = 0; level < WORKLOAD_LEVELS; level++) {
		struct workload_key key = { workload.names[level], level };
		struct workload_total *total =
			key.name ? diagnostics_put(&reader->diagnostics, totals, KEY_OF(key),
						   LIMIT_GROUPS, "cgroups")
				 : NULL;

		if (!total)
			continue;
		total->key = key;
		total->process_count++;
		usage_add(&total->usage, &process->usage);
		if (!total->busiest || process->usage.cpu > total->busiest->usage.cpu)
			total->busiest = process;
	}
}

static void add_throttling(struct reader *reader, struct map *totals,
			   const struct throttling *throttling)
{
	struct workload workload = workload_of(&reader->names, throttling->cpu_path);

	for (unsigned level = 0; level < WORKLOAD_LEVELS; level++) {
		struct workload_key key = { workload.names[level], level };
		struct workload_total *total = map_find(totals, &key, sizeof(key));

		if (total)
			total->throttled = MIN(total->throttled + throttling->ns, LIMIT_TIME);
	}
}

static json_t *total_json(const struct workload_total *total)
{
	return json_pack(
		"{ss so so so so so so so}", "type", workload_level_name(total->key.level), "name",
		json_of_name(total->key.name), "process_count", json_of_count(total->process_count),
		"cpu_ns", json_of_count(total->usage.cpu), "wait_ns",
		json_of_count(total->usage.wait), "uninterruptible_ns",
		json_of_count(total->usage.uninterruptible), "throttled_ns",
		json_of_count(total->throttled), "busiest", process_brief_json(total->busiest));
}

json_t *workload_list_json(const struct focus *focus)
{
	const struct replay *replay = focus->replay;
	struct map totals = MAP_OF(struct workload_total);
	json_t *list = json_array();

	for (size_t i = 0; i < replay->tasks.processes.count; i++) {
		const struct process *process = replay->tasks.processes.items[i];

		if (process->cgroup && process_is_listed(focus, process))
			add_process(replay->reader, &totals, process);
	}
	for (size_t i = 0; i < replay->cgroups.throttlings.count; i++) {
		const struct throttling *throttling = &replay->cgroups.throttlings.items[i];

		if (focus_overlap(focus, throttling->since, throttling->until))
			add_throttling(replay->reader, &totals, throttling);
	}
	MAP_FOR_EACH(struct workload_total, total, &totals)
		json_list_add(&list, total_json(total));
	map_clear(&totals, NULL);
	return json_list_sorted(list, "cpu_ns");
}
