#include "ftrace/stack_triggers.h"

static const struct {
	const char *path, *command;
} triggers[] = {
	/* States S and D. Neither preempted threads nor idle kernel threads wait for anything. */
	{ "sched/sched_switch", "stacktrace if prev_state & 3" },
	{ "sched/sched_waking", "stacktrace" },
};

bool stack_triggers_plan(struct ftrace_plan *plan, struct tracefs_instance *top,
			 const char *instance)
{
	plan->blocked_stacks = plan->symbolize = true;
	for (size_t i = 0; i < ARRAY_SIZE(triggers); i++)
		if (tracefs_has(top, tracefs_path("events/%s", triggers[i].path).text) &&
		    !ftrace_plan_add_event(plan, triggers[i].path, instance, NULL))
			return false;
	return true;
}

void stack_trigger_set(const struct ftrace_plan *plan, const struct planned_event *event,
		       struct held_instance *instance, struct notes *notes)
{
	for (size_t i = 0; plan->blocked_stacks && i < ARRAY_SIZE(triggers); i++) {
		if (strcmp(plan_key(event), triggers[i].path) != 0)
			continue;
		int result = instance_give_command(
			instance, tracefs_path("events/%s/trigger", triggers[i].path).text,
			triggers[i].command, "!stacktrace");
		if (result < 0 && result != -EEXIST)
			notes_add(
				notes, NOTE_SHORTFALL,
				"blocked_stacks: the kernel refuses a stacktrace trigger on %s: %s",
				triggers[i].path,
				result == -EINVAL ? "it may lack CONFIG_STACKTRACE"
						  : strerror(-result));
	}
}
