/* How large the kernel's buffer for each CPU must be. */
#pragma once

#include "ftrace/plan.h"

/* What a new instance has. Any other size costs an RCU grace period and milliseconds of CPU. */
#define NEW_INSTANCE_KB 1408

/* Refuses a new instance that memory cannot hold: the kernel would kill processes to make it. */
int buffer_size_check_new_instance(struct error *err);
/* Sets the sizes and is_size_given, once the plan has its events. */
void buffer_size_choose(struct ftrace_plan *plan, const struct source_env *env);
