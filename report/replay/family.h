/* Picks processes out of a finished task table, by number and by descent. */
#pragma once

#include "report/replay/task_table.h"

/* The bits of a process's `families`. */
enum family {
	FAMILY_CHOSEN = 1, /* by the user */
	FAMILY_TRACED = 2, /* by a filter in the kernel, which takes threads' numbers too */
	FAMILY_TREE = 4,   /* of the command that a report has a section on */
};

void family_add(struct task_table *tasks, enum family family, const struct pid_set *pids);
void family_add_descendants(struct task_table *tasks, enum family family);
