/* The function_graph tracer. Its roots and depth exist only at the top level, so it runs there. */
#pragma once

#include "ftrace/plan.h"
#include "kernel/tracefs/instance.h"

/* 1 if it is on, 0 after a note if the kernel will not have it as asked, or -code. */
int function_graph_enable(struct held_instance *top, const struct ftrace_plan *plan,
			  const struct source_env *env, struct error *err);
