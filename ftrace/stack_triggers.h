/* blocked_stacks: has the kernel follow each blocking and each waking with the stack. */
#pragma once

#include "ftrace/plan.h"
#include "kernel/tracefs/instance.h"

/* Adds the events that it needs to the plan, in the block's instance. False: out of memory. */
bool stack_triggers_plan(struct ftrace_plan *plan, struct tracefs_instance *top,
			 const char *instance);
/* Does nothing for an event that needs no trigger. */
void stack_trigger_set(const struct ftrace_plan *plan, const struct planned_event *event,
		       struct held_instance *instance, struct notes *notes);
