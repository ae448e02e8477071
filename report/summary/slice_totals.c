#include "report/summary/slice_totals.h"

#include "report/summary/durations.h"
#include "report/summary/process_list.h"

#define MOST_ERRNO 4095

/* Of slices, or of system calls, with one name. */
struct group {
	const struct name *name;
	struct durations durations;
	int64_t longest_start;
	const struct process *longest_in;
	uint64_t thread_time, instructions, errors;
	bool has_thread_time, has_instructions, is_kernel;
};

void slice_totals_init(struct slice_totals *totals, const struct focus *focus)
{
	struct reader *reader = focus->replay->reader;

	*totals = (struct slice_totals){ .focus = focus,
					 .diagnostics = &reader->diagnostics,
					 .syscall_names = { reader },
					 .slices = MAP_OF(struct group),
					 .syscalls = MAP_OF(struct group) };
	nesting_init(&totals->nesting, totals->diagnostics);
	kernel_slices_init(&totals->kernel_slices, focus->replay);
}

static void release_group(void *value)
{
	durations_clear(&((struct group *)value)->durations);
}

void slice_totals_clear(struct slice_totals *totals)
{
	nesting_clear(&totals->nesting);
	kernel_slices_clear(&totals->kernel_slices);
	map_clear(&totals->slices, release_group);
	map_clear(&totals->syscalls, release_group);
}

static struct group *add_to_group(struct slice_totals *totals, struct map *groups,
				  const struct slice *slice, const struct process *process)
{
	if (!focus_has_time(totals->focus, slice->start))
		return NULL;

	struct group *group = diagnostics_put(totals->diagnostics, groups, KEY_OF(slice->name),
					      LIMIT_GROUPS, "names of slices");
	if (!group)
		return NULL;
	if (!group->durations.count || (uint64_t)slice->duration > group->durations.max) {
		group->longest_start = slice->start;
		group->longest_in = process;
	}
	group->name = slice->name;
	group->thread_time += slice->thread_time;
	group->instructions += slice->instructions;
	group->has_thread_time |= slice->has_thread_time;
	group->has_instructions |= slice->has_instructions;
	diagnostics_check_memory(totals->diagnostics,
				 durations_add(&group->durations, (uint64_t)slice->duration));
	return group;
}

void slice_totals_take_mark(struct slice_totals *totals, const struct step *step)
{
	struct slice slice;

	if (nesting_take(&totals->nesting, step, &slice) && focus_has_step(totals->focus, step))
		add_to_group(totals, &totals->slices, &slice, step->process);
}

void slice_totals_take_kernel(struct slice_totals *totals, const struct step *step)
{
	struct kernel_slice finished;

	if (!kernel_slices_take(&totals->kernel_slices, step, &finished))
		return;

	const struct thread *thread = finished.is_of_thread ? step->thread : NULL;
	struct group *group = focus_has_thread(totals->focus, thread)
				      ? add_to_group(totals, &totals->slices, &finished.slice,
						     thread ? process_of(thread) : NULL)
				      : NULL;
	if (group)
		group->is_kernel = true;
}

static bool has_failed(const struct step *step)
{
	uint64_t result = wire_find(step->event->payload, FIELD_SysExitFtraceEvent_ret).value;

	if (step->role == ROLE_NAMED_SYSCALL_EXIT) {
		struct fields fields;

		fields_of_event(&fields, step->event);
		result = fields_find(&fields, "ret") ? fields_find(&fields, "ret")->number : 0;
	}
	return (int64_t)result < 0 && (int64_t)result >= -MOST_ERRNO;
}

void slice_totals_take_syscall(struct slice_totals *totals, const struct step *step)
{
	struct thread *thread = step->thread;
	const struct name *name = syscall_names_find(&totals->syscall_names, step);
	bool is_exit = step->role == ROLE_SYSCALL_EXIT || step->role == ROLE_NAMED_SYSCALL_EXIT;
	/* rt_sigreturn has no exit of its own, so it is counted where it starts. */
	bool is_instant = !is_exit && span_is(name_span(name), "rt_sigreturn");

	if (!is_exit) {
		thread->syscall = name;
		thread->syscall_since = step->event->time;
	}
	if (!name || name != thread->syscall || !(is_exit || is_instant) ||
	    !focus_has_thread(totals->focus, thread))
		return;

	struct slice call = { .name = name,
			      .start = thread->syscall_since,
			      .duration = step->event->time - thread->syscall_since };
	struct group *group = add_to_group(totals, &totals->syscalls, &call, process_of(thread));
	if (group && is_exit)
		group->errors += has_failed(step);
	thread->syscall = NULL;
}

static json_t *group_list_json(const struct focus *focus, struct map *groups,
			       json_t *(*start_entry)(const struct group *group))
{
	json_t *list = json_array();

	MAP_FOR_EACH(struct group, group, groups) {
		json_t *entry = durations_describe(&group->durations, start_entry(group));

		json_list_add(
			&list,
			json_joined(entry,
				    json_pack("{sI so}", "max_at_ns",
					      (json_int_t)(group->longest_start - focus->origin),
					      "max_in", process_brief_json(group->longest_in))));
	}
	return json_list_sorted(json_list_sorted(list, "count"), "total_ns");
}

static json_t *slice_entry(const struct group *group)
{
	return json_pack("{so sb so so}", "name", json_of_text(name_span(group->name)), "kernel",
			 group->is_kernel, "thread_time_ns",
			 group->has_thread_time ? json_of_count(group->thread_time) : json_null(),
			 "instructions",
			 group->has_instructions ? json_of_count(group->instructions)
						 : json_null());
}

json_t *slice_list_json(struct slice_totals *totals)
{
	return group_list_json(totals->focus, &totals->slices, slice_entry);
}

static json_t *syscall_entry(const struct group *group)
{
	return json_pack("{so so}", "name", json_of_name(group->name), "errors",
			 json_of_count(group->errors));
}

json_t *syscall_list_json(struct slice_totals *totals)
{
	return group_list_json(totals->focus, &totals->syscalls, syscall_entry);
}

struct durations *slice_totals_durations(const struct slice_totals *totals, bool of_syscalls,
					 const struct name *name)
{
	struct group *group =
		map_find(of_syscalls ? &totals->syscalls : &totals->slices, &name, sizeof(void *));

	return group ? &group->durations : NULL;
}
