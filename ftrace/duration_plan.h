/* The events that triggers on durations need: to be read as they come, and in the snapshot. */
#pragma once

#include "ftrace/plan.h"

#define SWITCH_EVENT "sched/sched_switch"
#define WAKEUP_EVENT "sched/sched_wakeup"
#define WAKEUP_NEW_EVENT "sched/sched_wakeup_new"
#define ENTER_EVENT "raw_syscalls/sys_enter"
#define EXIT_EVENT "raw_syscalls/sys_exit"
#define MOST_SYSCALLS 1024

struct tracefs_instance;

/* `text` is of a kind that duration_rule_kind knows. */
int duration_plan_rule(struct ftrace_plan *plan, struct tracefs_instance *top, const char *text,
		       struct error *err);
/* After the probes have been added to the plan's events. */
int duration_plan_probes(struct ftrace_plan *plan, const struct source_options *options,
			 struct error *err);

/* Of this kernel. Empty if there is no such call. */
struct span duration_syscall_name(unsigned number);
bool duration_rule_matches_syscall(const struct duration_rule *rule, struct span name);
