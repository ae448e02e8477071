#include "report/summary/command_tree.h"

#include "report/summary/process_list.h"

struct tree {
	const struct process *root;
	uint64_t count, other_cpu;
	struct usage usage;
};

static uint64_t all_cpu(const struct usage *usage)
{
	return usage->cpu + usage->unfinished_cpu;
}

static struct tree add_up(const struct task_table *tasks, const struct pid_set *roots)
{
	struct tree tree = { 0 };

	for (size_t i = 0; i < tasks->processes.count; i++) {
		const struct process *process = tasks->processes.items[i];

		if (!(process->families & FAMILY_TREE)) {
			tree.other_cpu += all_cpu(&process->usage);
			continue;
		}
		if (!tree.root && pid_set_has(roots, process->pid))
			tree.root = process;
		tree.count++;
		usage_add(&tree.usage, &process->usage);
	}
	return tree;
}

/* A shell or a compiler's driver lives as long as its children, and explains nothing. */
static json_t *longest_steps(const struct focus *focus, const struct task_table *tasks, size_t most)
{
	json_t *steps = json_array();

	for (size_t i = 0; i < tasks->processes.count; i++) {
		const struct process *process = tasks->processes.items[i];

		if (process->families & FAMILY_TREE && !process->has_children &&
		    process->born_at != NEVER && process_is_listed(focus, process))
			json_list_add(&steps, process_json(focus, process));
	}
	steps = json_list_sorted(steps, "lived_ns");
	json_list_cut(steps, most);
	return steps;
}

json_t *command_tree_json(const struct focus *focus, struct task_table *tasks, size_t most_steps)
{
	const struct facts *facts = &focus->replay->reader->facts;
	struct pid_set roots = { { facts->command_pid }, 1 };

	if (focus->options->with_children)
		roots = focus->options->pids;
	else if (focus->options->pids.count || !facts->command_pid)
		return json_null();
	family_add(tasks, FAMILY_TREE, &roots);
	family_add_descendants(tasks, FAMILY_TREE);

	struct tree tree = add_up(tasks, &roots);
	bool sees_others = !facts->traced_pids.count;
	if (!tree.root)
		return json_null();
	return json_pack("{so so so so so so so so}", "root", process_json(focus, tree.root),
			 "process_count", json_of_count(tree.count), "cpu_ns",
			 json_of_count(all_cpu(&tree.usage)), "wait_ns",
			 json_of_count(tree.usage.wait), "uninterruptible_ns",
			 json_of_count(tree.usage.uninterruptible), "other_cpu_ns",
			 sees_others ? json_of_count(tree.other_cpu) : json_null(), "idle_ns",
			 sees_others ? json_of_count(all_cpu(&tasks->idle.usage)) : json_null(),
			 "steps", longest_steps(focus, tasks, most_steps));
}
