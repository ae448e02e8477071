#include "report/replay/family.h"

#define VISITED 0x80

void family_add(struct task_table *tasks, enum family family, const struct pid_set *pids)
{
	for (size_t i = 0; i < tasks->threads.count; i++) {
		const struct thread *thread = tasks->threads.items[i];
		struct process *process = process_of(thread);

		if (family == FAMILY_TRACED
			    ? thread->is_traced_member || pid_set_has(pids, thread->tid)
			    : pid_set_has(pids, process->pid))
			process->families |= family;
	}
}

/* Each process is climbed past once, even where a trace's parents form a circle. */
void family_add_descendants(struct task_table *tasks, enum family family)
{
	for (size_t i = 0; i < tasks->processes.count; i++) {
		struct process *process = tasks->processes.items[i];
		struct process *top = process;

		for (; !(top->families & (family | VISITED)) && top->parent; top = top->parent)
			top->families |= VISITED;
		for (; top->families & family && process != top; process = process->parent)
			process->families |= family;
	}
	for (size_t i = 0; i < tasks->processes.count; i++)
		tasks->processes.items[i]->families &= ~VISITED;
}
