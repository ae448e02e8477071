#include "procstats/tree.h"

#include <unistr.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "trace/timestamp.h"

#define PROCESS(name) FIELD_ProcessTree_Process_##name
#define THREAD(name) FIELD_ProcessTree_Thread_##name

#define PACKET_TARGET (16 * KIB)
#define TREE_LENGTH_SIZE 3
#define NUMBER_ROOM (1 + WIRE_MAX_VARINT)
/* A byte of text may be spelled \xNN, or be a whole argument with its own tag and length. */
#define TEXT_GROWTH 4

static struct span program_name(const struct task *task)
{
	const struct command *command = task->command;

	if (command)
		return span_of(command->text, command->size);
	return span_of_text(task->comm);
}

/* Readers ignore a process that has no name. */
static bool has_process_entry(const struct task *task)
{
	return task_is_process(task) && program_name(task).size;
}

static size_t room_for(const struct task *task)
{
	size_t numbers = 16 + (task->nested_ids ? 2 * task->nested_ids->count : 0);

	return numbers * NUMBER_ROOM + TEXT_GROWTH * (program_name(task).size + 256);
}

/* A protobuf string must be UTF-8. */
static uint8_t *put_text(uint8_t *out, uint32_t field, struct span text)
{
	AUTO_FREE char *escaped = NULL;

	if (u8_check(text.data, text.size)) {
		escaped = text_escape(text);
		text = span_of_text(escaped ?: "");
	}
	return wire_put_bytes(out, field, text.data, text.size);
}

static uint8_t *put_ids(uint8_t *out, uint32_t field, const struct nested_ids *nested)
{
	for (uint32_t i = 0; nested && i < nested->count; i++)
		out = wire_put_number(out, field, (uint32_t)nested->ids[i]);
	return out;
}

static bool is_named_by_comm(const struct task *task)
{
	return !task->command || task->command->is_comm;
}

/*
 * Readers cut a lone argument at its first space, taking it for a title with arguments. It is a
 * name instead if the kernel's comm came from it.
 */
static bool is_name_with_spaces(const struct task *task)
{
	struct span name = program_name(task);
	const char *text = (const char *)name.data;
	const char *slash = strrchr(text, '/');

	if (strlen(text) != name.size || !strchr(text, ' '))
		return false;
	return is_named_by_comm(task) ||
	       strncmp(slash ? slash + 1 : text, task->comm, TASK_COMM_SIZE - 1) == 0;
}

static uint8_t *put_command(uint8_t *out, struct task *task)
{
	struct span all = program_name(task);

	for (size_t at = 0; at <= all.size;) {
		struct span argument = span_of_text((const char *)all.data + at);

		out = put_text(out, PROCESS(cmdline), argument);
		at += argument.size + 1;
	}
	if (is_name_with_spaces(task))
		return wire_put_bytes(out, PROCESS(cmdline), NULL, 0);
	if (!is_named_by_comm(task))
		return out;
	task->is_name_pinned = true;
	return wire_put_number(out, PROCESS(cmdline_is_comm), 1);
}

/* Naming a parent after it was freed would make readers invent a process. */
static struct task *living_parent(const struct task *task)
{
	struct task *parent = task->parent;

	return parent && (!parent->freed_ns || parent->freed_ns >= task->stamp_ns) ? parent : NULL;
}

static uint8_t *put_process(const struct tree_writer *writer, uint8_t *out, struct task *task)
{
	size_t length_size = wire_varint_size(room_for(task));
	uint8_t *body = wire_begin(out, FIELD_ProcessTree_processes, length_size);
	const struct task *parent = living_parent(task);
	uint64_t start_ns = task->start_ns ?: task->birth_reporters ? task->since_ns : 0;

	out = wire_put_number(body, PROCESS(pid), (uint32_t)task->tid);
	out = wire_put_number(out, PROCESS(ppid), parent ? (uint32_t)parent->tid : 0);
	out = put_command(out, task);
	if (writer->is_opening_namespace)
		out = put_ids(out, PROCESS(nspid), task->nested_ids);
	if (task->has_uid) {
		out = wire_put_number(out, PROCESS(uid), (uint64_t)(int32_t)task->uid);
		out = wire_put_number(out, PROCESS(is_kthread), task->is_kthread);
	}
	if (writer->records_age && start_ns)
		out = wire_put_number(out, PROCESS(process_start_from_boot), start_ns);
	wire_end(body, out, length_size);
	return out;
}

/* Readers report a thread's nested ids as an error unless they have its process's. */
static bool has_nested_ids(const struct task *task)
{
	return task->nested_ids && task->process->nested_ids && has_process_entry(task->process);
}

static uint8_t *put_thread(const struct tree_writer *writer, uint8_t *out, const struct task *task)
{
	size_t length_size = task->nested_ids || task->has_comm ? 2 : 1;
	uint8_t *body = wire_begin(out, FIELD_ProcessTree_threads, length_size);
	bool has_long_name = task->command && task->command->is_comm;

	out = wire_put_number(body, THREAD(tid), (uint32_t)task->tid);
	out = wire_put_number(out, THREAD(tgid), (uint32_t)task->process->tid);
	if (task->has_comm && (writer->names_threads || task->is_name_pinned))
		out = put_text(out, THREAD(name),
			       has_long_name ? program_name(task) : span_of_text(task->comm));
	if (has_nested_ids(task) && (writer->is_opening_namespace || !task_is_process(task)))
		out = put_ids(out, THREAD(nstid), task->nested_ids);
	wire_end(body, out, length_size);
	return out;
}

static uint8_t *put_task(struct tree_writer *writer, uint8_t *out, struct task *task)
{
	bool has_stale_name = task->is_name_pinned && !is_named_by_comm(task);

	if (has_process_entry(task)) {
		out = put_process(writer, out, task);
		writer->processes_named += !task->was_named;
	}
	if (!task_is_process(task) || !writer->skips_main_threads || has_stale_name)
		out = put_thread(writer, out, task);
	task->was_named |= !task_is_process(task) || has_process_entry(task);
	return out;
}

/* Writes the first of the tasks, and as many more with its stamp as fit. Returns how many. */
static size_t write_packet(struct tree_writer *writer, struct task *const *tasks, size_t count,
			   uint64_t time_ns)
{
	uint8_t *limit;
	uint8_t *out = sequence_reserve_most(
		&writer->sequence, TIMESTAMP_ROOM + NUMBER_ROOM + room_for(tasks[0]), &limit);
	size_t done = 0;

	if (!out)
		return 1;
	out = timestamp_put(out, writer->trace_config, time_ns);
	uint8_t *body = wire_begin(out, FIELD_TracePacket_process_tree, TREE_LENGTH_SIZE);
	out = body;
	do {
		out = put_task(writer, out, tasks[done++]);
	} while (done < count && tasks[done]->stamp_ns == time_ns &&
		 (size_t)(out - body) < PACKET_TARGET &&
		 room_for(tasks[done]) <= (size_t)(limit - out));
	wire_end(body, out, TREE_LENGTH_SIZE);
	sequence_commit(&writer->sequence, out, 0);
	return done;
}

static int by_stamp(const void *left, const void *right)
{
	const struct task *a = *(struct task *const *)left;
	const struct task *b = *(struct task *const *)right;

	if (a->stamp_ns != b->stamp_ns)
		return a->stamp_ns < b->stamp_ns ? -1 : 1;
	return a->tid - b->tid;
}

static void drop_unknown(task_list *list)
{
	size_t kept = 0;

	for (size_t i = 0; i < list->count; i++)
		if (task_is_known(list->items[i]))
			list->items[kept++] = list->items[i];
	list->count = kept;
}

/* Readers forget a process's threads at each entry with its nspid, so no later entry has one. */
static void open_namespace(struct tree_writer *writer, struct task *process, uint64_t time_ns)
{
	writer->is_opening_namespace = true;
	write_packet(writer, &process, 1, time_ns);
	writer->is_opening_namespace = false;
}

static uint64_t earliest_ns(const struct task *task)
{
	bool was_always_there = !task->birth_reporters && !task->earlier;

	return was_always_there ? 1 : MIN(task->since_ns + AFTER_EVENT_NS, task->stamp_ns);
}

/*
 * Readers map a program's own events to host ids by the entries that precede them. So a task in a
 * container gets one more, as early as it can have existed, and its process one no later.
 */
static void introduce_nested(struct tree_writer *writer, struct task *task)
{
	struct task *process = task->process;

	if (!has_nested_ids(task))
		return;
	if (!process->nested_stamp_ns || process->nested_stamp_ns > task->stamp_ns) {
		process->nested_stamp_ns = MIN(earliest_ns(process), task->stamp_ns);
		open_namespace(writer, process, process->nested_stamp_ns);
	}

	uint64_t thread_ns = MAX(earliest_ns(task), process->nested_stamp_ns);
	if (process != task && thread_ns < task->stamp_ns)
		write_packet(writer, &task, 1, thread_ns);
}

void tree_write(struct tree_writer *writer, task_list *list)
{
	drop_unknown(list);
	if (list->count)
		qsort(list->items, list->count, sizeof(struct task *), by_stamp);
	for (size_t i = 0; i < list->count; i++)
		introduce_nested(writer, list->items[i]);
	for (size_t i = 0; i < list->count;)
		i += write_packet(writer, list->items + i, list->count - i,
				  list->items[i]->stamp_ns);
}

static bool is_needed(const struct tasks *tasks, const struct task *task,
		      const struct extent *extent)
{
	uint64_t from_ns = extent->from_ns;

	if (task->needed_ns && extent_overlaps(extent, task->unneeded_ns, task->needed_ns))
		return true;
	if (task->polled_ns && task->polled_ns >= tasks->polls_from_ns && !extent->until_ns)
		return true;
	if (!task->is_scanned ||
	    (task->process && task->process->freed_ns && task->process->freed_ns < from_ns))
		return false;
	return !task_has_ended(task) || MAX(task->exited_ns, task->freed_ns) >= from_ns;
}

/* Adds the task, its process and that one's ancestors. */
static void gather(const struct tree_writer *writer, task_list *list, struct task *task)
{
	while (task && !task->is_marked && ARRAY_PUSH(list, task)) {
		task->is_marked = true;
		if (!task_is_process(task))
			task = task->process;
		else
			task = writer->names_parents ? living_parent(task) : NULL;
	}
}

void tree_describe(struct tree_writer *writer, struct tasks *tasks, const struct extent *extent)
{
	task_list list = { 0 };
	size_t lacking = 0;

	TASKS_FOR_EACH(task, tasks)
		if (is_needed(tasks, task, extent))
			gather(writer, &list, task);
	for (size_t i = 0; i < list.count; i++) {
		struct task *task = list.items[i];

		task->is_marked = false;
		if (task_is_known(task) && !extent_takes_name(extent, &task->described_in))
			continue;
		list.items[lacking++] = task;
		/* The buffer may still hold threads whose process's first entry is overwritten. */
		if (task->nested_stamp_ns && has_process_entry(task))
			open_namespace(writer, task, task->nested_stamp_ns - 1);
	}
	list.count = lacking;
	tree_write(writer, &list);
	free(list.items);
}
