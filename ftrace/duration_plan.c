#include "ftrace/duration_plan.h"

#include <sys/utsname.h>

#include "base/cleanup.h"
#include "kernel/tracefs/tracefs.h"
#include "trace/syscalls.h"

#define MOST_FILTERED_CALLS 32
#define COMM_LENGTH 15
/* A snapshot's own slow fsync would fire the next one. */
#define NOT_OURS "!(COMM ~ \"tracetap*\")"

struct span duration_syscall_name(unsigned number)
{
	struct utsname system = { 0 };

	uname(&system);
	return syscall_name(syscall_abi_of(system.machine), number);
}

bool duration_rule_matches_syscall(const struct duration_rule *rule, struct span name)
{
	return name.size &&
	       (duration_rule_matches(rule, name) ||
		duration_rule_matches(
			rule,
			span_of_text(tracefs_path("sys_%.*s", (int)name.size, name.data).text)));
}

static int plan_syscalls(struct ftrace_plan *plan, const struct duration_rule *rule,
			 struct error *err)
{
	char calls[MOST_FILTERED_CALLS * sizeof("||id==1000")];
	size_t size = 0;
	size_t count = 0;

	for (unsigned number = 0; number < MOST_SYSCALLS; number++)
		if (duration_rule_matches_syscall(rule, duration_syscall_name(number)) &&
		    count++ < MOST_FILTERED_CALLS)
			size += (size_t)sprintf(calls + size, "%sid==%u", size ? "||" : "", number);
	if (!count)
		return error_say(err, EINVAL, "no system call %s is known on this machine",
				 rule->pattern);

	const char *filter = count <= MOST_FILTERED_CALLS ? calls : NULL;
	struct tracefs_path live =
		filter ? tracefs_path("(%s)&&" NOT_OURS, filter) : tracefs_path(NOT_OURS);
	return ftrace_plan_add_live_event(plan, ENTER_EVENT, live.text) &&
			       ftrace_plan_add_live_event(plan, EXIT_EVENT, live.text) &&
			       ftrace_plan_add_event(plan, ENTER_EVENT, plan->home, filter) &&
			       ftrace_plan_add_event(plan, EXIT_EVENT, plan->home, filter)
		       ? 0
		       : error_no_memory(err);
}

static int plan_waits(struct ftrace_plan *plan, const struct duration_rule *rule, struct error *err)
{
	const char *name = rule->pattern;
	/* The kernel's filters cannot quote these, and a leading ! negates. */
	bool filters = strcmp(name, "*") != 0 && !strpbrk(name, "\"\\!\n") && rule->plain_size &&
		       !strchr("0123456789", name[0]);
	struct tracefs_path woken = tracefs_path("comm~\"%s\"", name);
	struct tracefs_path switched =
		tracefs_path("prev_comm~\"%s\"||next_comm~\"%s\"", name, name);

	if (rule->plain_size > COMM_LENGTH)
		return error_say(err, EINVAL,
				 "the kernel keeps only %d bytes of a thread's name; write '%.*s'",
				 COMM_LENGTH, COMM_LENGTH, name);
	return ftrace_plan_add_live_event(plan, SWITCH_EVENT, filters ? switched.text : NULL) &&
			       ftrace_plan_add_live_event(plan, WAKEUP_EVENT,
							  filters ? woken.text : NULL) &&
			       ftrace_plan_add_live_event(plan, WAKEUP_NEW_EVENT,
							  filters ? woken.text : NULL) &&
			       ftrace_plan_add_event(plan, SWITCH_EVENT, plan->home, NULL) &&
			       ftrace_plan_add_event(plan, "sched/sched_waking", plan->home, NULL)
		       ? 0
		       : error_no_memory(err);
}

int duration_plan_rule(struct ftrace_plan *plan, struct tracefs_instance *top, const char *text,
		       struct error *err)
{
	struct duration_rule rule;
	int result = 0;

	if (duration_rule_parse(text, &rule, err) < 0)
		return -err->code;
	plan->watches_durations = true;
	if (rule.kind == DURATION_SLICE)
		plan->markers = plan->reads_markers_live = true;
	else if (rule.kind == DURATION_WAIT)
		result = plan_waits(plan, &rule, err);
	else if (tracefs_has(top, "events/" ENTER_EVENT))
		result = plan_syscalls(plan, &rule, err);
	else
		result = error_say(err, EINVAL, "this kernel has no raw_syscalls events");
	return result < 0 ? error_wrap(err, "--trigger-on '%.200s'", text) : 0;
}

static bool has_rule(const struct source_options *options, const char *probe)
{
	struct duration_rule rule;
	struct error unused; /* they have been checked */

	for (size_t i = 0; i < options->trigger_on_count; i++)
		if (duration_rule_kind(options->trigger_on[i]) == DURATION_SLICE &&
		    duration_rule_parse(options->trigger_on[i], &rule, &unused) == 0 &&
		    duration_rule_matches(&rule, span_of_text(probe)))
			return true;
	return false;
}

int duration_plan_probes(struct ftrace_plan *plan, const struct source_options *options,
			 struct error *err)
{
	MAP_FOR_EACH(struct planned_event, event, &plan->events)
		if ((event->role == EVENT_KPROBE_BEGIN || event->role == EVENT_KPROBE_END) &&
		    has_rule(options, event->probe) &&
		    !ftrace_plan_add_live_event(plan, plan_key(event), NULL))
			return error_no_memory(err);
	return 0;
}
