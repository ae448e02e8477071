#include "report/replay/replay.h"

#include <sched.h>
#include <stdlib.h>

#include "report/replay/marker.h"

/* SchedProcessExecFtraceEvent.filename */
#define EXEC_FILENAME 1
#define MOST_TRACK_DEPTH 64
#define CACHE_LINE 64
#define CACHED_THREADS 512 /* so few stay in the cache by themselves */

static const struct name *name_in(struct replay *replay, const struct message *message,
				  uint32_t number)
{
	return name_of(&replay->reader->names, message_bytes(message, number));
}

static inline struct thread *named_thread(struct replay *replay, int32_t tid,
					  const struct name *comm)
{
	struct thread *thread = task_table_thread(&replay->tasks, tid);

	if (comm && !thread->has_own_name)
		thread->name = comm;
	thread->was_active = true;
	return thread;
}

/* Spares the pool a search when the name is the one that the thread has, as it mostly is. */
static struct thread *thread_called(struct replay *replay, int32_t tid, struct span comm)
{
	struct thread *thread = named_thread(replay, tid, NULL);
	struct span old = name_span(thread->name);

	if (comm.size && !thread->has_own_name &&
	    (old.size != comm.size || memcmp(old.data, comm.data, comm.size) != 0))
		thread->name = name_of(&replay->reader->names, comm);
	return thread;
}

static void follow_switch(struct replay *replay, struct step *step, const struct message *fields)
{
	struct thread **running = &replay->running[step->event->cpu];

	step->thread =
		thread_called(replay, message_int(fields, FIELD_SchedSwitchFtraceEvent_prev_pid),
			      message_bytes(fields, FIELD_SchedSwitchFtraceEvent_prev_comm));
	step->other =
		thread_called(replay, message_int(fields, FIELD_SchedSwitchFtraceEvent_next_pid),
			      message_bytes(fields, FIELD_SchedSwitchFtraceEvent_next_comm));
	step->prev_state =
		(uint16_t)message_number(fields, FIELD_SchedSwitchFtraceEvent_prev_state);
	step->follows_gap = *running && (*running)->tid != step->thread->tid;
	replay->missing_switches += step->follows_gap;
	if (step->is_complete)
		*running = step->other;
}

static void name_process(struct process *process, const struct name *name,
			 const struct name *command_line)
{
	if (!name || !process->pid)
		return;
	process->name = name;
	process->command_line = command_line;
	process->is_named_by_system = true;
}

static void follow_new_task(struct replay *replay, struct step *step, const struct message *fields)
{
	int32_t tid = message_int(fields, FIELD_TaskNewtaskFtraceEvent_pid);
	const struct name *comm = name_in(replay, fields, FIELD_TaskNewtaskFtraceEvent_comm);

	if (!tid) {
		step->role = ROLE_NONE;
	} else if (message_number(fields, FIELD_TaskNewtaskFtraceEvent_clone_flags) &
		   CLONE_THREAD) {
		task_table_clone(&replay->tasks, step->thread, tid);
	} else {
		name_process(process_of(task_table_fork(&replay->tasks, step->thread, tid,
							step->event->time)),
			     comm, NULL);
	}
	step->other = named_thread(replay, tid, comm);
	cgroup_inherit(step->other, step->thread);
}

static void follow_rename(struct replay *replay, const struct step *step,
			  const struct message *fields)
{
	/* Some kernels leave the pid out, and only ever rename the thread that is running. */
	int32_t tid = message_has(fields, FIELD_TaskRenameFtraceEvent_pid)
			      ? message_int(fields, FIELD_TaskRenameFtraceEvent_pid)
			      : step->event->tid;
	const struct name *comm = name_in(replay, fields, FIELD_TaskRenameFtraceEvent_newcomm);
	struct thread *thread = named_thread(replay, tid, comm);
	struct process *process = process_of(thread);

	/* An exec renames too, and its command line may have been read, and dated, just before. */
	if (process->pid == tid &&
	    !(process->command_line &&
	      span_starts_with(name_without_folder(name_span(process->name)), name_text(comm))))
		name_process(process, comm, NULL);
	replay->has_renames = true;
}

static void follow_exec(struct replay *replay, const struct step *step,
			const struct message *fields)
{
	const struct name *path = name_in(replay, fields, EXEC_FILENAME);
	struct process *process = task_table_process(&replay->tasks, step->event->tid);

	/* The rename that comes first has dropped the old command line, so this one is new. */
	if (replay->has_renames && process->command_line)
		return;
	name_process(process, name_of(&replay->reader->names, name_without_folder(name_span(path))),
		     path);
}

static void translate_name(const struct replay *replay, struct mark *mark)
{
	const struct translations *translations = &replay->reader->translations;

	if (translations->by_name.entries)
		mark->name = (mark->kind == MARK_COUNTER
				      ? translations_of_track
				      : translations_of_slice)(translations, mark->name);
}

static void follow_marker(struct replay *replay, struct step *step, const struct message *fields)
{
	struct marker marker;
	enum marker_form form = marker_parse(step->event, &replay->reader->names, &marker);

	if (form == MARKER_MALFORMED && replay->malformed_markers++ == 0)
		replay->first_malformed_marker = name_of(
			&replay->reader->names,
			span_is(name_span(step->event->type->name), "print")
				? marker_trim(message_bytes(fields, FIELD_PrintFtraceEvent_buf))
				: name_span(step->event->type->name));
	if (form != MARKER_VALID)
		return;
	step->mark = marker.mark;
	translate_name(replay, &step->mark);
	/*
	 * A program in a pid namespace writes the pid that it sees there. Where the kernel has said
	 * which process the thread is in, that stands.
	 */
	if (marker.is_of_thread && process_of(step->thread)->is_guess)
		step->thread = task_table_thread_in(&replay->tasks, step->event->tid, marker.pid);
	step->process = marker.is_of_thread || !marker.pid
				? process_of(step->thread)
				: task_table_process(&replay->tasks, marker.pid);
}

static void follow_kernel_event(struct replay *replay, struct step *step)
{
	struct message fields;

	step->thread = named_thread(replay, step->event->tid, NULL);
	step->role = step->event->type->role;
	if (step->role == ROLE_NONE || step->role >= ROLE_SYSCALL_ENTER)
		return;
	message_read(&fields, step->event->payload);
	switch (step->role) {
	case ROLE_SWITCH:
		follow_switch(replay, step, &fields);
		break;
	/* Their messages agree in the numbers of these fields. */
	case ROLE_WAKING:
	case ROLE_WAKEUP:
	case ROLE_FIRST_WAKEUP:
	case ROLE_MIGRATE:
		step->other = thread_called(
			replay, message_int(&fields, FIELD_SchedWakingFtraceEvent_pid),
			message_bytes(&fields, FIELD_SchedWakingFtraceEvent_comm));
		step->target_cpu =
			(uint16_t)message_number(&fields, FIELD_SchedWakingFtraceEvent_target_cpu);
		break;
	case ROLE_CGROUP_MOVE:
		cgroup_table_attach(&replay->cgroups, &replay->tasks, step->event->payload);
		break;
	case ROLE_NEW_TASK:
		follow_new_task(replay, step, &fields);
		break;
	case ROLE_RENAME:
		follow_rename(replay, step, &fields);
		break;
	case ROLE_EXEC:
		follow_exec(replay, step, &fields);
		break;
	case ROLE_FREE:
		task_table_free_thread(&replay->tasks,
				       message_int(&fields, FIELD_SchedProcessFreeFtraceEvent_pid),
				       step->event->time);
		break;
	default:
		follow_marker(replay, step, &fields);
		break;
	}
}

static void follow_compact(struct replay *replay, struct step *step)
{
	const struct event *event = step->event;

	step->thread = replay->running[event->cpu];
	step->other = named_thread(replay, event->compact.tid, event->compact.comm);
	step->role = ROLE_WAKING;
	step->target_cpu = event->compact.state_or_cpu;
	if (event->kind == EVENT_COMPACT_SWITCH) {
		step->role = ROLE_SWITCH;
		step->prev_state = event->compact.state_or_cpu;
		replay->running[event->cpu] = step->other;
	}
}

/* The first argument, or the first word of a program that made one text of them all. */
static struct span program_of(struct span process_entry)
{
	struct span program = { 0 };
	struct wire_field field;

	WIRE_FOR_EACH(field, process_entry) {
		if (field.number == FIELD_ProcessTree_Process_cmdline && program.size)
			return program;
		if (field.number == FIELD_ProcessTree_Process_cmdline)
			program = field.bytes;
	}

	const uint8_t *space = program.size ? memchr(program.data, ' ', program.size) : NULL;
	return space ? span_of(program.data, (size_t)(space - program.data)) : program;
}

static void follow_process_entry(struct replay *replay, struct step *step)
{
	struct name_pool *names = &replay->reader->names;
	struct span entry = step->event->payload;
	int32_t pid = (int32_t)wire_find(entry, FIELD_ProcessTree_Process_pid).value;
	int32_t parent_pid = (int32_t)wire_find(entry, FIELD_ProcessTree_Process_ppid).value;
	const struct name *program = name_of(names, program_of(entry));
	struct process *process = task_table_latest_process(&replay->tasks, pid);

	/* The dead neither exec nor change parents, so this is the next holder of the number. */
	if (process->is_gone && process->was_listed && program != process->name &&
	    parent_pid != process->parent_pid)
		process = task_table_process(&replay->tasks, pid);
	process->was_listed = true;
	name_process(process, program,
		     name_join(names, entry, FIELD_ProcessTree_Process_cmdline, ' '));
	if (!process->parent_pid)
		process->parent_pid = parent_pid;
	step->process = process;
}

static void follow_thread_entry(struct replay *replay, struct step *step)
{
	struct message entry;

	message_read(&entry, step->event->payload);
	step->other = task_table_latest_thread_in(
		&replay->tasks, message_int(&entry, FIELD_ProcessTree_Thread_tid),
		message_int(&entry, FIELD_ProcessTree_Thread_tgid));
	if (!step->other->name)
		step->other->name = name_in(replay, &entry, FIELD_ProcessTree_Thread_name);
}

/* Kernel events say who holds a pid, and a second descriptor is then an exec or a container's. */
static bool is_apart(const struct replay *replay, const struct track *track, int32_t pid)
{
	const struct period *kernel = &replay->reader->covered_by_kernel;

	return track->namesake_process &&
	       (kernel->first > kernel->last || (track->trusted_pid && track->trusted_pid != pid));
}

static void find_owner(struct replay *replay, struct track *track, int depth);

static struct process *process_apart(struct replay *replay, struct track *track, int32_t pid)
{
	if (track == track->namesake_process)
		return process_of(task_table_add_apart(&replay->tasks, pid, NULL));
	find_owner(replay, track->namesake_process, 0);
	return track->namesake_process->process;
}

static void find_owner(struct replay *replay, struct track *track, int depth)
{
	int32_t pid, tid;

	if (track->replay_number == replay->number)
		return;
	track->replay_number = replay->number;
	track->thread = NULL;
	track->process = NULL;
	tracks_outer_ids(&replay->reader->tracks, track, &pid, &tid);

	struct process *apart =
		is_apart(replay, track, pid) ? process_apart(replay, track, pid) : NULL;
	if (pid && tid) {
		track->thread = apart ? task_table_add_apart(&replay->tasks, tid, apart)
				      : task_table_thread_in(&replay->tasks, tid, pid);
		track->process = process_of(track->thread);
		if (track->owner_name) {
			track->thread->name = track->owner_name;
			track->thread->has_own_name = true;
		}
	} else if (pid) {
		track->process = apart ?: task_table_latest_process(&replay->tasks, pid);
		if (!track->tid && track->owner_name && !track->process->is_named_by_system)
			track->process->name = track->owner_name;
	} else if (track->parent && depth < MOST_TRACK_DEPTH) {
		find_owner(replay, track->parent, depth + 1);
		track->thread = track->parent->thread;
		track->process = track->parent->process;
	}
}

static void follow_mark(struct replay *replay, struct step *step)
{
	struct mark *mark = &step->mark;

	memcpy(mark, step->event->payload.data, sizeof(*mark));
	if (mark->track) {
		find_owner(replay, mark->track, 0);
		step->thread = mark->track->thread;
		step->process = mark->track->process;
		if (mark->kind == MARK_COUNTER && mark->track->name)
			mark->name = mark->track->name;
		translate_name(replay, mark);
	} else if (mark->id) {
		step->process = task_table_latest_process(&replay->tasks, (int32_t)mark->id);
	}
}

static void follow_sample(struct replay *replay, struct step *step)
{
	struct trace_sample sample = trace_sample_of(step->event);

	if (sample.pid > 0 && sample.tid > 0)
		step->thread = task_table_latest_thread_in(&replay->tasks, sample.tid, sample.pid);
}

/* Tracks without events still name their threads and processes. */
static void finish(struct replay *replay)
{
	MAP_FOR_EACH(struct track, track, &replay->reader->tracks.by_key)
		find_owner(replay, track, 0);
}

/*
 * With many threads, waiting for each to come from memory is most of a replay. An event's slot is
 * fetched first, and its thread when it is nearer. GCC drops a call that only prefetches.
 */
ALWAYS_INLINE void prefetch_threads(const struct replay *replay)
{
	const struct event *upcoming = replay->merge.upcoming;

	if (replay->tasks.threads.count < CACHED_THREADS || !upcoming)
		return;

	const struct event *near = &upcoming[1];
	const struct event *far = &upcoming[MERGE_UPCOMING - 1];
	if (!event_is_compact(near) || !event_is_compact(far))
		return;

	const char *thread =
		(const char *)task_table_paged_thread(&replay->tasks, near->compact.tid);
	__builtin_prefetch(task_table_slot(&replay->tasks, far->compact.tid));
	for (size_t at = 0; thread && at < sizeof(struct thread) + CACHE_LINE; at += CACHE_LINE)
		__builtin_prefetch(thread + at);
}

const struct step *replay_next(struct replay *replay)
{
	struct step *step = &replay->step;
	const struct event *event;

	do
		event = merge_next(&replay->merge);
	while (event && event->time < replay->reader->started_at && event_is_from_kernel(event));
	if (!event) {
		finish(replay);
		reader_warn_of_omissions(replay->reader);
		return NULL;
	}
	prefetch_threads(replay);
	memset(step, 0, offsetof(struct step, mark));
	step->mark.kind = MARK_NONE;
	step->event = event;
	step->is_complete =
		event->time >= replay->reader->complete_from || !event_is_from_kernel(event);
	if (LIKELY(event_is_compact(event)))
		follow_compact(replay, step);
	else if (event->kind == EVENT_KERNEL)
		follow_kernel_event(replay, step);
	else if (event->kind == EVENT_MARK)
		follow_mark(replay, step);
	else if (event->kind == EVENT_SAMPLE)
		follow_sample(replay, step);
	else if (event->kind == EVENT_PROCESS)
		follow_process_entry(replay, step);
	else if (event->kind == EVENT_THREAD)
		follow_thread_entry(replay, step);
	else if (event->kind == EVENT_CGROUPS)
		cgroup_table_read(&replay->cgroups, &replay->tasks, event->payload, event->time);
	return step;
}

static void gain_hindsight(struct replay *replay)
{
	struct replay *first = replay->hindsight = replay_new(replay->reader, false);

	if (!first)
		return;
	while (replay_next(first))
		continue;
	task_table_total(&first->tasks);
	merge_clear(&first->merge);
}

struct replay *replay_new(struct reader *reader, bool with_hindsight)
{
	struct replay *replay = calloc(1, sizeof(*replay));

	if (!diagnostics_check_memory(&reader->diagnostics, replay))
		return NULL;
	replay->reader = reader;
	replay->number = ++reader->replay_count;
	merge_init(&replay->merge, &reader->batches);
	task_table_init(&replay->tasks, &reader->names);
	cgroup_table_init(&replay->cgroups, &reader->names);
	replay->running = calloc(LIMIT_CPUS, sizeof(struct thread *));
	if (diagnostics_check_memory(&reader->diagnostics, replay->running) && with_hindsight)
		gain_hindsight(replay);
	if (!reader->diagnostics.failure.code)
		return replay;
	replay_free(replay);
	return NULL;
}

void replay_free(struct replay *replay)
{
	if (!replay)
		return;
	merge_clear(&replay->merge);
	task_table_clear(&replay->tasks);
	cgroup_table_clear(&replay->cgroups);
	free(replay->running);
	replay_free(replay->hindsight);
	free(replay);
}
