/* Follows which cgroup each thread is in, and keeps the record of their throttling. */
#pragma once

#include "report/replay/task_table.h"

/* Equal ones share their address. */
struct cgroup {
	const struct name *path;     /* in the hierarchy that tells services and containers apart */
	const struct name *cpu_path; /* in the CPU controller's */
	int64_t hierarchy;	     /* of `path` */
};

/* What one poll found. */
struct throttling {
	int64_t since, until;
	const struct name *cpu_path;
	int64_t ns; /* summed over the CPUs */
	uint64_t periods;
};

struct cgroup_table {
	struct name_pool *names;
	struct map cgroups;
	ARRAY(struct throttling) throttlings; /* by `until` */
	int64_t cpu_hierarchy;
	bool is_recorded;
};

void cgroup_table_init(struct cgroup_table *table, struct name_pool *names);
void cgroup_table_clear(struct cgroup_table *table);
/* Each takes the message that it is named for. */
void cgroup_table_read(struct cgroup_table *table, struct task_table *tasks, struct span cgroups,
		       int64_t time);
void cgroup_table_attach(struct cgroup_table *table, struct task_table *tasks,
			 struct span attach_task);

/* NULL if it is not known. */
static inline const struct cgroup *cgroup_of(const struct thread *thread)
{
	const struct process *process = process_of(thread);

	return thread->cgroup && (thread->cgroup_moves == process->cgroup_moves || !process->cgroup)
		       ? thread->cgroup
		       : process->cgroup;
}

void cgroup_inherit(struct thread *child, const struct thread *parent);
/* After task_table_total, for the children of processes that were looked up late. */
void cgroup_inherit_late(const struct task_table *tasks);
/* Whether `path` is `ancestor`, or lies below it. */
bool cgroup_path_is_within(const struct name *path, const struct name *ancestor);
