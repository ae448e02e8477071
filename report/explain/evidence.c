#include "report/explain/evidence.h"

#include <fnmatch.h>
#include <signal.h>

#include "base/clock.h"
#include "report/explain/schedule.h"
#include "report/read/message.h"
#include "trace/blocked_stack.h"

#define MOST_REQUEST_PAUSE_NS ((int64_t)NS_PER_MS / 2)

/* Of the typed events' fields. */
enum {
	BLOCKED_PID = 1,
	BLOCKED_CALLER = 2,
	BLOCKED_IO_WAIT = 3,
	WAKING_STACK = 1,
	IRQ_NAME = 2,
	SOFTIRQ_VECTOR = 1,
	HRTIMER_FUNCTION = 3,
	WORK_ADDRESS = 1,
	SIGNAL_PID = 4,
	SIGNAL_NUMBER = 6,
};

/* One kernel event, with where it happened. */
struct sighting {
	struct evidence *evidence;
	struct trace_history *history;
	struct cpu_history *cpu;
	struct thread_history *thread;
	const struct event *event;
};

struct event_reader {
	const char *group, *name; /* shell patterns */
	void (*read)(const struct sighting *seen, int argument);
	int argument;
};

static uint64_t number_in(const struct sighting *seen, uint32_t field)
{
	return wire_find(seen->event->payload, field).value;
}

static const struct name *symbol_of(const struct sighting *seen, uint64_t index)
{
	return merge_symbol(&seen->history->replay->merge, index);
}

static bool is_in_interrupt(const struct sighting *seen)
{
	return seen->event->context > CONTEXT_TASK || seen->cpu->interrupt_depth ||
	       seen->thread == &seen->history->idle;
}

/* The place for what a stack says, and whether it is new. */
static void *stack_slot(const struct sighting *seen, struct map *stacks, const struct name *stack,
			bool *is_new)
{
	size_t count = map_count(stacks);
	void *slot = diagnostics_put(seen->history->diagnostics, stacks, KEY_OF(stack),
				     LIMIT_INTERNED, "kernel stacks");

	*is_new = map_count(stacks) > count;
	return slot;
}

/* With a fast disk, preparing a read takes as long as waiting for it, and has the same cause. */
static void count_request_as_wait(struct thread_history *thread, int64_t time)
{
	const struct thread_extras *extras = thread->extras;
	struct timeline_change *change = &thread->stretches.changes[extras->adding_stretch];

	if (extras->adding_inode && extras->adding_stretch + 1 == thread->wait.stretch &&
	    time - extras->added_at < MOST_REQUEST_PAUSE_NS &&
	    stretch_state(change->value) == STRETCH_RUNNING)
		change->value = stretch_of(STRETCH_REQUESTING, stretch_number(change->value));
}

static void note_added_page(const struct sighting *seen, uint64_t inode)
{
	struct thread_history *thread = seen->thread;
	struct thread_extras *extras = thread->extras;

	if (thread->state != THREAD_RUNNING)
		return;
	if (extras->adding_inode != inode ||
	    extras->adding_stretch + 1 != thread->stretches.count ||
	    seen->event->time - extras->added_at >= MOST_REQUEST_PAUSE_NS) {
		extras->adding_stretch = thread->stretches.count;
		schedule_update_running(seen->history, thread, seen->event->time);
	}
	extras->adding_inode = inode;
	extras->added_at = seen->event->time;
}

static void read_blocked_reason(const struct sighting *seen, int unused)
{
	struct trace_history *history = seen->history;
	struct message fields;
	bool is_new;

	(void)unused;
	message_read(&fields, seen->event->payload);

	struct thread_history *thread =
		history_of(history, task_table_thread(&history->replay->tasks,
						      message_int(&fields, BLOCKED_PID)));
	uint64_t caller = message_number(&fields, BLOCKED_CALLER);
	const struct name *function = symbol_of(seen, caller);
	const struct name *frames = symbol_of(seen, caller + BLOCKED_STACK_OFFSET);
	struct blocked_stack *stack =
		stack_slot(seen, &seen->evidence->blocked_stacks, frames ?: function, &is_new);

	if (!stack || thread->wait.stretch == TIMELINE_NONE)
		return;
	if (is_new && (frames || function))
		*stack = blocked_stack_read(&history->replay->reader->names,
					    name_span(frames ?: function));
	history->has_stacks |= frames != NULL;
	thread->wait.function = stack->function ?: function;
	thread->wait.blocked_in = stack->blocked_in;
	if (message_number(&fields, BLOCKED_IO_WAIT) &&
	    (stack->blocked_in == BLOCKED_OTHER || stack->blocked_in == BLOCKED_UNSEEN))
		thread->wait.blocked_in = BLOCKED_DISK;
	if (thread->extras)
		thread->wait.path = thread->extras->files[stack->file_use];
	if (thread->extras && stack->is_cache_miss)
		count_request_as_wait(thread, seen->event->time);
}

static void read_waking_stack(const struct sighting *seen, int unused)
{
	const struct name *frames = symbol_of(seen, number_in(seen, WAKING_STACK));
	bool is_new;
	struct waking_stack *stack =
		frames ? stack_slot(seen, &seen->evidence->waking_stacks, frames, &is_new) : NULL;

	(void)unused;
	if (!stack)
		return;
	if (is_new)
		*stack = waking_stack_read(name_span(frames));
	schedule_waking_stack(seen->history, seen->cpu, seen->thread, *stack);
}

static void enter_interrupt(const struct sighting *seen, uint32_t label, enum woken_by woken_by)
{
	struct cpu_history *cpu = seen->cpu;

	if (cpu->interrupt_depth < MOST_NESTED_INTERRUPTS)
		cpu->interrupts[cpu->interrupt_depth] = (struct open_interrupt){ label, woken_by };
	cpu->interrupt_depth++;
	schedule_update_cpu(seen->history, cpu, seen->event->time);
}

static void leave_interrupt(const struct sighting *seen, int unused)
{
	struct cpu_history *cpu = seen->cpu;

	(void)unused;
	if (!cpu->interrupt_depth)
		return;
	if (--cpu->interrupt_depth < MOST_NESTED_INTERRUPTS &&
	    cpu->interrupts[cpu->interrupt_depth].woken_by == WOKEN_SOCKET)
		cpu->has_sender = false;
	cpu->disk_completed_at = 0;
	schedule_update_cpu(seen->history, cpu, seen->event->time);
}

static uint32_t label_of(const struct sighting *seen, struct span text)
{
	return history_label_index(seen->history,
				   name_of(&seen->history->replay->reader->names, text));
}

static void enter_handler(const struct sighting *seen, int name_field)
{
	enter_interrupt(seen, label_of(seen, wire_find(seen->event->payload, name_field).bytes),
			WOKEN_UNSEEN);
}

static void enter_vector(const struct sighting *seen, int unused)
{
	struct span name = name_span(seen->event->type->name);

	(void)unused;
	enter_interrupt(seen, label_of(seen, span_of(name.data, name.size - strlen("_entry"))),
			WOKEN_UNSEEN);
}

static void enter_softirq(const struct sighting *seen, int unused)
{
	static const uint8_t meanings[SOFTIRQ_KINDS] = {
		[SOFTIRQ_TIMER] = WOKEN_TIMER,
		[SOFTIRQ_NET_RX] = WOKEN_SOCKET,
		[SOFTIRQ_BLOCK] = WOKEN_DISK,
		[SOFTIRQ_HRTIMER] = WOKEN_TIMER,
	};
	uint64_t vector = number_in(seen, SOFTIRQ_VECTOR);

	(void)unused;
	if (vector >= SOFTIRQ_KINDS) {
		enter_interrupt(seen, 0, WOKEN_UNSEEN);
		return;
	}

	uint32_t *label = &seen->evidence->softirq_labels[vector];
	if (!*label)
		*label = label_of(seen, span_of_text(softirq_name(vector)));
	enter_interrupt(seen, *label, meanings[vector]);
}

static void enter_hrtimer(const struct sighting *seen, int unused)
{
	struct trace_history *history = seen->history;
	const struct name *function = symbol_of(seen, number_in(seen, HRTIMER_FUNCTION));
	bool is_real_time = span_starts_with(name_span(function), "sched_rt_period_timer");
	/* The scheduler's tick wakes kernel threads that wait for no timer. */
	bool is_tick = span_starts_with(name_span(function), "tick_");

	(void)unused;
	if (is_real_time || span_starts_with(name_span(function), "sched_cfs_period_timer"))
		diagnostics_check_memory(
			history->diagnostics,
			ARRAY_PUSH(&history->refills,
				   (struct refill){ seen->event->time, is_real_time }));
	enter_interrupt(seen,
			function ? history_label_index(history, function)
				 : label_of(seen, span_of_text("hrtimer")),
			is_tick ? WOKEN_UNSEEN : WOKEN_TIMER);
}

static void complete_request(const struct sighting *seen, int unused)
{
	(void)unused;
	seen->cpu->disk_completed_at = seen->event->time;
}

static void send_packet(const struct sighting *seen, int unused)
{
	struct cpu_history *cpu = seen->cpu;

	(void)unused;
	if (is_in_interrupt(seen))
		return;
	cpu->sender = !cpu->has_sender || cpu->sender == seen->thread ? seen->thread : NULL;
	cpu->has_sender = true;
}

static void queue_work(const struct sighting *seen, int unused)
{
	uint64_t address = number_in(seen, WORK_ADDRESS);
	struct work *work =
		diagnostics_put(seen->history->diagnostics, &seen->evidence->queued_works,
				KEY_OF(address), LIMIT_INTERNED, "queued work items");

	(void)unused;
	if (work)
		*work = (struct work){ seen->event->time,
				       is_in_interrupt(seen) ? NULL : seen->thread };
}

static void execute_work(const struct sighting *seen, int is_start)
{
	struct trace_history *history = seen->history;
	struct map *queued = &seen->evidence->queued_works;
	uint64_t address = number_in(seen, WORK_ADDRESS);
	struct work *work = is_start ? map_find(queued, &address, sizeof(address)) : NULL;
	struct thread_extras *extras = history_extras(history, seen->thread);

	if (!extras)
		return;
	if (work &&
	    !diagnostics_check_memory(history->diagnostics, ARRAY_PUSH(&history->works, *work)))
		return;
	history_add(history, &extras->works, seen->event->time,
		    work ? (uint32_t)history->works.count : 0);
	if (work)
		map_remove(queued, work);
}

static void reclaim(const struct sighting *seen, int is_start)
{
	struct thread_history *thread = seen->thread;

	if (is_start ? thread->reclaim_depth < UINT8_MAX : thread->reclaim_depth > 0)
		thread->reclaim_depth += is_start ? 1 : -1;
	schedule_update_running(seen->history, thread, seen->event->time);
}

static void use_file(const struct sighting *seen, int use)
{
	struct reader *reader = seen->history->replay->reader;
	struct thread_extras *extras = history_extras(seen->history, seen->thread);
	struct fields fields;
	struct file_id file;

	fields_of_event(&fields, seen->event);
	if (!extras || !fields_find_file(&fields, &file))
		return;

	const struct name *path = inode_paths_latest(path_table_find(&reader->paths, file));
	/* On the way to a file's data, its file system reads its own through the disk's cache. */
	if (!extras->files[use] || use != FILE_CACHED ||
	    !span_starts_with(name_span(path), "/dev/"))
		extras->files[use] = path;
	if (use == FILE_CACHED)
		note_added_page(seen, file.inode);
}

static void forget_file(const struct sighting *seen, int use)
{
	if (seen->thread->extras)
		seen->thread->extras->files[use] = NULL;
}

static void start_exit(const struct sighting *seen, int unused)
{
	(void)unused;
	seen->thread->is_exiting = true;
}

static void send_signal(const struct sighting *seen, int unused)
{
	struct trace_history *history = seen->history;
	int32_t tid = (int32_t)number_in(seen, SIGNAL_PID);

	(void)unused;
	if (number_in(seen, SIGNAL_NUMBER) == SIGCHLD || is_in_interrupt(seen))
		return;

	const struct thread *target = task_table_thread(&history->replay->tasks, tid);
	if (process_of(target) != process_of(seen->thread->thread))
		history_of(history, process_of(target)->first_thread)->was_signalled = true;
}

static const struct event_reader event_readers[] = {
	{ "*", "sched_blocked_reason", read_blocked_reason },
	{ "*", "sched_waking_stack", read_waking_stack },
	{ "irq", "irq_handler_entry", enter_handler, IRQ_NAME },
	{ "irq", "irq_handler_exit", leave_interrupt },
	{ "irq", "softirq_entry", enter_softirq },
	{ "irq", "softirq_exit", leave_interrupt },
	{ "irq_vectors", "*_entry", enter_vector },
	{ "irq_vectors", "*_exit", leave_interrupt },
	{ "timer", "hrtimer_expire_entry", enter_hrtimer },
	{ "timer", "hrtimer_expire_exit", leave_interrupt },
	{ "block", "block_rq_complete", complete_request },
	{ "*", "netif_rx", send_packet },
	{ "workqueue", "workqueue_queue_work", queue_work },
	{ "workqueue", "workqueue_execute_start", execute_work, true },
	{ "workqueue", "workqueue_execute_end", execute_work, false },
	{ "*", "mm_vmscan_*_reclaim_begin", reclaim, true },
	{ "*", "mm_vmscan_*_reclaim_end", reclaim, false },
	{ "*", "mm_compaction_begin", reclaim, true },
	{ "*", "mm_compaction_end", reclaim, false },
	{ "*", "mm_filemap_add_to_page_cache", use_file, FILE_CACHED },
	{ "*", "iomap_iter", use_file, FILE_DIRECT },
	{ "*", "iomap_apply", use_file, FILE_DIRECT },
	{ "*", "*_direct_IO_enter", use_file, FILE_DIRECT },
	{ "*", "*_sync_file_enter", use_file, FILE_SYNCED },
	{ "*", "*_sync_file_exit", forget_file, FILE_SYNCED },
	{ "*", "btrfs_sync_file", use_file, FILE_SYNCED },
	{ "*", "xfs_file_fsync", use_file, FILE_SYNCED },
	{ "*", "flock_lock_inode", use_file, FILE_LOCKED },
	{ "*", "posix_lock_inode", use_file, FILE_LOCKED },
	{ "*", "break_lease_block", use_file, FILE_LOCKED },
	{ "sched", "sched_process_exit", start_exit },
	{ "signal", "signal_generate", send_signal },
	{ 0 },
};

/* The last of the table if there is none. */
static const struct event_reader *reader_of(struct evidence *evidence,
					    const struct event_type *type)
{
	const struct event_reader *reader = event_readers;
	const struct event_reader **known = map_find(&evidence->readers, &type, sizeof(void *));

	if (known)
		return *known;
	while (reader->read && (fnmatch(reader->group, name_text(type->group), 0) != 0 ||
				fnmatch(reader->name, name_text(type->name), 0) != 0))
		reader++;
	known = map_put(&evidence->readers, &type, sizeof(void *), NULL);
	if (diagnostics_check_memory(evidence->history->diagnostics, known))
		*known = reader;
	return reader;
}

static void take_other_event(struct evidence *evidence, struct cpu_history *cpu,
			     const struct step *step)
{
	struct trace_history *history = evidence->history;
	const struct event_reader *reader = reader_of(evidence, step->event->type);
	struct sighting seen = { evidence, history, cpu, NULL, step->event };

	if (!reader->read)
		return;
	/* It is written after the switch, in the name of the thread that left. */
	if (reader->read != read_blocked_reason)
		seen.thread = schedule_confirm(history, cpu, step);
	reader->read(&seen, reader->argument);
}

void evidence_take(struct evidence *evidence, const struct step *step)
{
	struct trace_history *history = evidence->history;
	const struct event *event = step->event;

	if (!event_is_from_kernel(event) || !step->is_complete || event->cpu >= history->cpu_count)
		return;

	struct cpu_history *cpu = &history->cpus[event->cpu];
	switch (step->role) {
	case ROLE_SWITCH:
		schedule_switch(history, cpu, step);
		break;
	case ROLE_WAKING:
		schedule_waking(history, cpu, step);
		break;
	case ROLE_NEW_TASK:
		schedule_new_task(history, cpu, step);
		break;
	case ROLE_WAKEUP:
	case ROLE_FIRST_WAKEUP:
	case ROLE_MIGRATE:
		schedule_enqueue(history, cpu, step);
		break;
	case ROLE_MARKER:
		schedule_confirm(history, cpu, step);
		break;
	case ROLE_RENAME:
		if (history_of(history, step->thread)->name != step->thread->name)
			history_note_name(history, history_of(history, step->thread), event->time);
		break;
	default:
		if (event->kind == EVENT_LOST)
			schedule_loss(history, cpu, event->time);
		else
			take_other_event(evidence, cpu, step);
	}
	cpu->last_event_at = event->time;
}

void evidence_init(struct evidence *evidence, struct trace_history *history)
{
	*evidence = (struct evidence){ history, MAP_OF(const struct event_reader *),
				       MAP_OF(struct blocked_stack), MAP_OF(struct waking_stack),
				       MAP_OF(struct work) };
}

void evidence_finish(struct evidence *evidence)
{
	schedule_finish(evidence->history);
}

void evidence_clear(struct evidence *evidence)
{
	map_clear(&evidence->readers, NULL);
	map_clear(&evidence->blocked_stacks, NULL);
	map_clear(&evidence->waking_stacks, NULL);
	map_clear(&evidence->queued_works, NULL);
}
