/* The kernel's filter by thread: tids_to_trace, --pid, --only-command and --cgroup. */
#pragma once

#include "ftrace/plan.h"
#include "kernel/tracefs/instance.h"

/* Refuses processes that do not exist, and pids that the kernel would take for others. */
int pid_filter_check(const struct source_options *options, struct error *err);

enum pid_filter_target {
	FILTER_EVENTS,
	FILTER_FUNCTIONS,
};

/* Does nothing if no filter was asked for. */
int pid_filter_apply(struct held_instance *instance, enum pid_filter_target target,
		     const struct ftrace_plan *plan, const struct source_env *env,
		     struct error *err);
