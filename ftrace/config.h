/* Checks every linux.ftrace block of a config against the kernel, and merges them into a plan. */
#pragma once

#include "ftrace/plan.h"
#include "kernel/tracefs/tracefs.h"

/* The plan needs ftrace_plan_release even after a failure. */
int ftrace_plan_build(struct ftrace_plan *plan, struct tracefs_instance *top,
		      const char *atrace_program, const struct source_env *env, struct error *err);
