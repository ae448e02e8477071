#include "report/summary/functions.h"

#include "base/cleanup.h"

struct profile_share {
	uint64_t samples, ns;
};

struct function_total {
	struct profile_share self, total;
	const struct call_path_total *last_path; /* so that recursion counts once */
};

struct call_path_total {
	const struct trace_stack *stack;
	struct profile_share share;
	const struct name *thread_name; /* NULL if threads of several names have it */
};

struct profile_totals {
	const struct trace_timebase *timebase;
	struct diagnostics *diagnostics;
	struct map paths;
	struct profile_share all, cut;
	bool is_of_command;
};

static void add_share(struct profile_share *sum, struct profile_share more)
{
	sum->samples += more.samples;
	sum->ns += more.ns;
}

static bool descends_from(const struct process *process, int32_t pid)
{
	for (int depth = 0; process && depth < LIMIT_SLICE_DEPTH;
	     depth++, process = process->parent)
		if (process->pid == pid)
			return true;
	return false;
}

/* Most threads of a machine are asleep, and would bury those that the user has in mind. */
static bool is_of_interest(const struct profile_totals *totals, const struct focus *focus,
			   const struct profile_entry *entry)
{
	const struct process *process = process_of(entry->thread);

	if (entry->timebase->kind != PROFILE_BLOCKED || focus->options->pids.count)
		return true;
	if (totals->is_of_command)
		return descends_from(process, focus->replay->reader->facts.command_pid);
	return !entry->stack->functions[0]->is_kernel || !descends_from(process, 2);
}

static void add_up_paths(struct profile_totals *totals, const struct profiles *profiles)
{
	MAP_FOR_EACH(struct profile_entry, entry, &profiles->entries) {
		struct profile_share share = { entry->samples, entry->ns };

		if (entry->timebase != totals->timebase ||
		    !is_of_interest(totals, profiles->focus, entry))
			continue;

		struct call_path_total *path =
			map_put(&totals->paths, &entry->stack, sizeof(void *), NULL);
		if (!diagnostics_check_memory(totals->diagnostics, path))
			return;
		path->thread_name = !path->stack || path->thread_name == entry->thread_name
					    ? entry->thread_name
					    : NULL;
		path->stack = entry->stack;
		add_share(&path->share, share);
		add_share(&totals->all, share);
		if (entry->stack->is_cut)
			add_share(&totals->cut, share);
	}
}

/* Every blocked stack ends in the scheduler, which tells nobody anything. */
static uint32_t self_depth(const struct profile_totals *totals, const struct trace_stack *stack)
{
	return totals->timebase->kind == PROFILE_BLOCKED ? trace_stack_place(stack)
							 : stack->depth - 1;
}

static json_t *time_json(const struct profile_totals *totals, struct profile_share share)
{
	return totals->timebase->kind == PROFILE_EVENT ? json_null() : json_of_count(share.ns);
}

static const char *weight_key(const struct profile_totals *totals, const char *of_time,
			      const char *of_samples)
{
	return totals->timebase->kind == PROFILE_EVENT ? of_samples : of_time;
}

static json_t *function_list_json(const struct profile_totals *totals, const struct map *functions)
{
	AUTO_FREE struct function_total *sums = calloc(map_count(functions) + 1, sizeof(*sums));
	json_t *list = sums ? json_array() : NULL;

	for (const struct call_path_total *path = sums ? map_first(&totals->paths) : NULL; path;
	     path = map_next(path)) {
		const struct trace_stack *stack = path->stack;

		add_share(&sums[stack->functions[self_depth(totals, stack)]->index].self,
			  path->share);
		for (uint32_t i = stack->is_cut && stack->depth > 1; i < stack->depth; i++) {
			struct function_total *sum = &sums[stack->functions[i]->index];

			if (sum->last_path != path)
				add_share(&sum->total, path->share);
			sum->last_path = path;
		}
	}
	MAP_FOR_EACH(struct trace_function, function, functions) {
		const struct function_total *sum = sums ? &sums[function->index] : NULL;

		if (sum && sum->total.samples)
			json_list_add(&list,
				      json_pack("{so so so so so so}", "name",
						json_of_name(function->name), "file",
						json_of_name(function->file), "self_ns",
						time_json(totals, sum->self), "total_ns",
						time_json(totals, sum->total), "self_samples",
						json_of_count(sum->self.samples), "total_samples",
						json_of_count(sum->total.samples)));
	}
	return json_list_sorted(
		json_list_sorted(list, weight_key(totals, "total_ns", "total_samples")),
		weight_key(totals, "self_ns", "self_samples"));
}

json_t *trace_stack_json(const struct trace_stack *stack)
{
	json_t *list = json_array();

	for (uint32_t i = 0; i < stack->depth; i++)
		json_list_add(&list, json_of_name(stack->functions[i]->name));
	return list;
}

static int compare_paths(const void *a, const void *b)
{
	const struct profile_share *left = &(*(const struct call_path_total *const *)a)->share;
	const struct profile_share *right = &(*(const struct call_path_total *const *)b)->share;

	if (left->ns != right->ns)
		return left->ns < right->ns ? 1 : -1;
	return (left->samples < right->samples) - (left->samples > right->samples);
}

static uint32_t count_kernel_frames(const struct trace_stack *stack)
{
	uint32_t count = 0;

	while (count < stack->depth && stack->functions[stack->depth - 1 - count]->is_kernel)
		count++;
	return count;
}

static json_t *path_list_json(const struct profile_totals *totals, size_t most)
{
	AUTO_FREE const struct call_path_total **order =
		calloc(map_count(&totals->paths) + 1, sizeof(void *));
	json_t *list = json_array();
	size_t count = 0;

	if (!diagnostics_check_memory(totals->diagnostics, order))
		return list;
	MAP_FOR_EACH(struct call_path_total, path, &totals->paths)
		order[count++] = path;
	qsort(order, count, sizeof(void *), compare_paths);
	for (size_t i = 0; i < MIN(count, most); i++)
		json_list_add(&list, json_pack("{so so so si so}", "ns",
					       time_json(totals, order[i]->share), "samples",
					       json_of_count(order[i]->share.samples), "thread",
					       json_of_name(order[i]->thread_name), "kernel_frames",
					       (int)count_kernel_frames(order[i]->stack), "stack",
					       trace_stack_json(order[i]->stack)));
	return list;
}

static json_t *profile_json(const struct profiles *profiles, const struct trace_timebase *timebase,
			    size_t most_paths)
{
	struct reader *reader = profiles->focus->replay->reader;

	if (!timebase)
		return json_null();

	struct profile_totals totals = { timebase, &reader->diagnostics,
					 MAP_OF(struct call_path_total),
					 .is_of_command = timebase->kind == PROFILE_BLOCKED &&
							  reader->facts.command_pid &&
							  !profiles->focus->options->pids.count &&
							  !reader->facts.traced_pids.count };
	add_up_paths(&totals, profiles);

	json_t *result =
		json_pack("{so so so so sb so so}", "timebase", json_of_name(timebase->name),
			  "samples", json_of_count(totals.all.samples), "ns",
			  time_json(&totals, totals.all), "truncated_samples",
			  json_of_count(totals.cut.samples), "only_command", totals.is_of_command,
			  "functions", function_list_json(&totals, &reader->stacks.functions),
			  "paths", path_list_json(&totals, most_paths));
	map_clear(&totals.paths, NULL);
	return result;
}

json_t *functions_json(const struct profiles *profiles, size_t most_paths)
{
	const struct reader *reader = profiles->focus->replay->reader;
	json_t *events = json_array();

	MAP_FOR_EACH(struct trace_timebase, timebase, &reader->stacks.timebases)
		if (timebase->kind == PROFILE_EVENT && timebase->has_stacks)
			json_list_add(&events, profile_json(profiles, timebase, most_paths));
	return json_pack(
		"{so so so}", "cpu",
		profile_json(profiles, profiles_find_timebase(reader, "cpu"), most_paths),
		"blocked",
		profile_json(profiles, profiles_find_timebase(reader, "blocked"), most_paths),
		"events", events);
}

void functions_json_cut(json_t *functions, size_t most)
{
	json_t *events = json_object_get(functions, "events");

	json_list_cut(json_object_get(json_object_get(functions, "cpu"), "functions"), most);
	json_list_cut(json_object_get(json_object_get(functions, "blocked"), "functions"), most);
	for (size_t i = 0; i < json_array_size(events); i++)
		json_list_cut(json_object_get(json_array_get(events, i), "functions"), most);
}
