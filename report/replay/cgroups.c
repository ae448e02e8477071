#include "report/replay/cgroups.h"

#include <stdlib.h>

#include "report/read/clock_map.h"
#include "report/read/message.h"

/* Of CgroupAttachTaskFtraceEvent. */
enum {
	ATTACH_HIERARCHY = 1,
	ATTACH_TID = 3,
	ATTACH_PATH = 7
};

void cgroup_table_init(struct cgroup_table *table, struct name_pool *names)
{
	*table = (struct cgroup_table){ names, MAP_OF(struct cgroup) };
}

void cgroup_table_clear(struct cgroup_table *table)
{
	map_clear(&table->cgroups, NULL);
	free(table->throttlings.items);
}

static void place(struct cgroup_table *table, struct thread *thread, struct cgroup cgroup,
		  bool is_move)
{
	struct process *process = process_of(thread);
	struct cgroup *kept = diagnostics_put(table->names->diagnostics, &table->cgroups,
					      KEY_OF(cgroup), LIMIT_GROUPS, "cgroups");

	if (!kept || !thread->tid)
		return;
	*kept = cgroup;
	/* The kernel has one event for a thread and for a whole process, which is far more common.
	 */
	if (is_move && thread->tid == process->pid)
		process->cgroup_moves++;
	if (thread->tid == process->pid || !process->cgroup)
		process->cgroup = kept;
	thread->cgroup = kept;
	thread->cgroup_moves = process->cgroup_moves;
}

/* It was looked up some time after its events, and may be gone by now. */
static struct thread *latest_thread(struct task_table *tasks, int32_t tid)
{
	return task_table_paged_thread(tasks, tid) ?: task_table_thread(tasks, tid);
}

static void read_member(struct cgroup_table *table, struct task_table *tasks, struct span bytes)
{
	struct message member;

	message_read(&member, bytes);

	struct cgroup cgroup = {
		name_of(table->names, message_bytes(&member, FIELD_Cgroups_Member_path)),
		.hierarchy = message_int(&member, FIELD_Cgroups_Member_hierarchy),
	};
	bool has_two = message_has(&member, FIELD_Cgroups_Member_cpu_hierarchy);
	cgroup.cpu_path = has_two ? name_of(table->names,
					    message_bytes(&member, FIELD_Cgroups_Member_cpu_path))
				  : cgroup.path;
	table->cpu_hierarchy = has_two ? message_int(&member, FIELD_Cgroups_Member_cpu_hierarchy)
				       : cgroup.hierarchy;
	table->is_recorded = true;
	place(table, latest_thread(tasks, message_int(&member, FIELD_Cgroups_Member_tid)), cgroup,
	      false);
}

static void read_throttling(struct cgroup_table *table, struct span bytes, int64_t time)
{
	struct message fields;

	message_read(&fields, bytes);

	struct throttling throttling = {
		time - time_of_wire(
			       message_number(&fields, FIELD_Cgroups_Throttling_since_last_ns)),
		time,
		name_of(table->names, message_bytes(&fields, FIELD_Cgroups_Throttling_path)),
		time_of_wire(message_number(&fields, FIELD_Cgroups_Throttling_throttled_ns)),
		message_number(&fields, FIELD_Cgroups_Throttling_periods),
	};
	diagnostics_check_memory(table->names->diagnostics,
				 ARRAY_PUSH(&table->throttlings, throttling));
}

void cgroup_table_read(struct cgroup_table *table, struct task_table *tasks, struct span cgroups,
		       int64_t time)
{
	struct wire_field field;

	WIRE_FOR_EACH(field, cgroups) {
		if (field.number == FIELD_Cgroups_members)
			read_member(table, tasks, field.bytes);
		else if (field.number == FIELD_Cgroups_throttling)
			read_throttling(table, field.bytes, time);
		else if (field.number == FIELD_Cgroups_traced_tid)
			latest_thread(tasks, (int32_t)field.value)->is_traced_member = true;
	}
}

void cgroup_table_attach(struct cgroup_table *table, struct task_table *tasks,
			 struct span attach_task)
{
	struct message fields;

	message_read(&fields, attach_task);

	struct thread *thread = task_table_thread(tasks, message_int(&fields, ATTACH_TID));
	const struct name *path = name_of(table->names, message_bytes(&fields, ATTACH_PATH));
	int64_t hierarchy = message_int(&fields, ATTACH_HIERARCHY);
	struct cgroup cgroup = cgroup_of(thread) ? *cgroup_of(thread) : (struct cgroup){ 0 };
	bool is_cpu = hierarchy == table->cpu_hierarchy;

	/* Without the recorder's word, the number of a hierarchy says nothing. */
	if (!table->is_recorded || !path)
		return;
	if (is_cpu)
		cgroup.cpu_path = path;
	if (hierarchy == cgroup.hierarchy ||
	    (name_span(cgroup.path).size <= 1 && (is_cpu || !hierarchy))) {
		cgroup.path = path;
		cgroup.hierarchy = hierarchy;
	} else if (!is_cpu) {
		return;
	}
	place(table, thread, cgroup, true);
}

void cgroup_inherit(struct thread *child, const struct thread *parent)
{
	struct process *process = process_of(child);

	if (!child->tid)
		return;
	child->cgroup = cgroup_of(parent);
	child->cgroup_moves = process->cgroup_moves;
	if (!process->cgroup)
		process->cgroup = child->cgroup;
}

void cgroup_inherit_late(const struct task_table *tasks)
{
	for (size_t i = 0; i < tasks->threads.count; i++) {
		struct process *process = process_of(tasks->threads.items[i]);

		if (!process->cgroup)
			process->cgroup = tasks->threads.items[i]->cgroup;
		if (!process->cgroup && process->parent && process->born_at != NEVER)
			process->cgroup = process->parent->cgroup;
	}
}

bool cgroup_path_is_within(const struct name *path, const struct name *ancestor)
{
	struct span inner = name_span(path);
	struct span outer = name_span(ancestor);

	return path && ancestor && span_starts_with(inner, name_text(ancestor)) &&
	       (inner.size == outer.size || outer.size == 1 || inner.data[outer.size] == '/');
}
