#include "report/explain/schedule.h"

#include "base/clock.h"

/* From a waking to the switch of a thread that was still on its way to sleep. */
#define MOST_EARLY_WAKING_NS (5 * (int64_t)NS_PER_MS)
/* From the completion of a request to the wakings that it causes. */
#define MOST_COMPLETION_NS ((int64_t)NS_PER_MS / 10)

static bool is_blocked(const struct thread_history *thread)
{
	return thread->state == THREAD_ASLEEP || thread->state == THREAD_UNINTERRUPTIBLE;
}

static bool is_runnable(const struct thread_history *thread)
{
	return thread_is_runnable(thread->state);
}

static inline void begin_stretch(struct trace_history *history, struct thread_history *thread,
				 int64_t time, enum stretch_state state, uint32_t number)
{
	history_add(history, &thread->stretches, time, stretch_of(state, number));
}

/* For when the current stretch turns out to have been something else from its start. */
static void correct_stretch(struct thread_history *thread, enum stretch_state state,
			    uint32_t number)
{
	if (thread->stretches.count)
		thread->stretches.changes[thread->stretches.count - 1].value =
			stretch_of(state, number);
}

static int64_t stretch_start(const struct thread_history *thread)
{
	return thread->stretches.count ? thread->stretches.last_time : NEVER;
}

static void open_wait(struct trace_history *history, struct thread_history *thread, int64_t time)
{
	thread->wait = (struct open_wait){ .stretch = thread->stretches.count };
	begin_stretch(history, thread, time, STRETCH_BLOCKED, 0);
}

static bool is_wait(const struct trace_history *history, uint32_t index, const struct wait *wait)
{
	return memcmp(wait, history->waits.items[index], sizeof(*wait)) == 0;
}

/* With many threads, what close_wait will compare is in no cache. */
ALWAYS_INLINE void prefetch_likely_wait(const struct trace_history *history,
					const struct thread_history *thread)
{
	const struct open_wait *open = &thread->wait;

	__builtin_prefetch(
		history->waits.items[open->waker ? open->waker->last_ended[open->is_uninterruptible]
						 : thread->last_wait]);
}

/* Stacks follow their events, so a wait is complete only once its thread runs again. */
static void close_wait(struct trace_history *history, struct thread_history *thread)
{
	struct open_wait *open = &thread->wait;

	if (open->stretch >= thread->stretches.count)
		return;

	bool is_any = open->blocked_in == BLOCKED_UNSEEN || open->blocked_in == BLOCKED_POLL;
	enum cause_kind kind =
		cause_of_wait(open->blocked_in,
			      is_any && open->is_by_exiting_child ? WOKEN_CHILD : open->woken_by);
	bool has_file = kind == CAUSE_DISK || kind == CAUSE_PAGE_FAULT || kind == CAUSE_LOCK;
	struct wait wait = { open->function,
			     has_file ? open->path : NULL,
			     open->waker,
			     open->is_start_missing && history->is_wrapped ? CAUSE_UNKNOWN : kind,
			     open->is_start_missing,
			     open->is_uninterruptible };

	/* The waits that one thread ends are mostly alike, and so are a thread's own. */
	uint32_t *ended = open->waker ? &open->waker->last_ended[open->is_uninterruptible] : NULL;
	if (ended && is_wait(history, *ended, &wait))
		thread->last_wait = *ended;
	else if (!is_wait(history, thread->last_wait, &wait))
		thread->last_wait = history_wait_index(history, &wait);
	if (ended)
		*ended = thread->last_wait;
	thread->stretches.changes[open->stretch].value =
		stretch_of(STRETCH_BLOCKED, thread->last_wait);
	open->stretch = TIMELINE_NONE;
	/* Readahead lets one event stand for many waits, but not past a wait for something else. */
	if (thread->extras && kind != CAUSE_DISK && kind != CAUSE_PAGE_FAULT &&
	    kind != CAUSE_LOCK && kind != CAUSE_MEMORY)
		memset(thread->extras->files, 0, sizeof(thread->extras->files));
}

void schedule_update_cpu(struct trace_history *history, struct cpu_history *cpu, int64_t time)
{
	unsigned depth = MIN(cpu->interrupt_depth, MOST_NESTED_INTERRUPTS);
	uint32_t value = stretch_of(CPU_IDLE, 0);

	if (depth)
		value = stretch_of(CPU_INTERRUPT, cpu->interrupts[depth - 1].label);
	else if (!cpu->running)
		value = stretch_of(CPU_UNKNOWN, UNKNOWN_MISSING_EVENT);
	else if (cpu->running != &history->idle)
		value = stretch_of(CPU_THREAD, cpu->running->thread->serial);
	history_add(history, &cpu->stretches, time, value);
}

void schedule_update_running(struct trace_history *history, struct thread_history *thread,
			     int64_t time)
{
	if (thread->state == THREAD_RUNNING)
		begin_stretch(history, thread, time,
			      thread->reclaim_depth ? STRETCH_RECLAIMING : STRETCH_RUNNING,
			      thread->cpu);
}

/* The CPU's thread was replaced unseen, at some time since it was last confirmed. */
static void lose_track(struct trace_history *history, struct cpu_history *cpu,
		       enum unknown_reason reason)
{
	struct thread_history *thread = cpu->running;

	if (thread && thread != &history->idle) {
		begin_stretch(history, thread, cpu->confirmed_at, STRETCH_UNKNOWN, reason);
		thread->state = THREAD_UNKNOWN;
		thread->reclaim_depth = 0;
	}
	if (cpu->stretches.count)
		history_add(history, &cpu->stretches, cpu->confirmed_at,
			    stretch_of(CPU_UNKNOWN, reason));
	cpu->running = NULL;
	cpu->interrupt_depth = 0;
	cpu->has_sender = false;
}

/* Settles what a thread did up to a turn on this CPU. */
static inline void end_waiting(struct trace_history *history, struct thread_history *thread,
			       uint16_t cpu)
{
	if (LIKELY(is_runnable(thread))) {
		/* It moved, and the trace does not say when. */
		if (thread->cpu != cpu)
			correct_stretch(thread, STRETCH_RUNNABLE, NO_CPU);
	} else if (is_blocked(thread)) {
		if (thread->wait.may_be_over)
			correct_stretch(thread, STRETCH_RUNNABLE,
					thread->cpu == cpu ? cpu : NO_CPU);
		else
			correct_stretch(thread, STRETCH_UNKNOWN, UNKNOWN_MISSING_EVENT);
		thread->wait.stretch = TIMELINE_NONE;
	} else if (thread->state == THREAD_RUNNING) {
		lose_track(history, &history->cpus[thread->cpu], UNKNOWN_MISSING_EVENT);
	}
	close_wait(history, thread);
}

static inline void start_turn(struct trace_history *history, struct cpu_history *cpu,
			      struct thread_history *thread, int64_t time)
{
	uint16_t number = (uint16_t)(cpu - history->cpus);

	if (thread != &history->idle) {
		end_waiting(history, thread, number);
		thread->state = THREAD_RUNNING;
		thread->cpu = number;
		thread->early_waking = thread->died_at = NEVER;
		schedule_update_running(history, thread, time);
		if (UNLIKELY(thread->name != thread->thread->name))
			history_note_name(history, thread, time);
		if (UNLIKELY(history->replay->cgroups.is_recorded) &&
		    thread->cgroup != cgroup_of(thread->thread))
			history_note_cgroup(history, thread, time);
	}
	cpu->running = thread;
	cpu->confirmed_at = time;
	cpu->interrupt_depth = 0;
	schedule_update_cpu(history, cpu, time);
}

struct thread_history *schedule_confirm(struct trace_history *history, struct cpu_history *cpu,
					const struct step *step)
{
	struct thread_history *thread = history_of(history, step->thread);
	int64_t unsure_from = cpu->confirmed_at;

	if (LIKELY(thread == cpu->running)) {
		cpu->confirmed_at = step->event->time;
		return thread;
	}
	/* Without switches, nothing would ever end the turn that this begins. */
	if (!history->has_switches && step->role != ROLE_SWITCH)
		return thread;
	lose_track(history, cpu, UNKNOWN_MISSING_EVENT);
	if (is_runnable(thread)) {
		end_waiting(history, thread, step->event->cpu);
		begin_stretch(history, thread, unsure_from, STRETCH_UNKNOWN, UNKNOWN_MISSING_EVENT);
		thread->state = THREAD_UNKNOWN;
	}
	thread->wait.may_be_over = false;
	start_turn(history, cpu, thread, step->event->time);
	return thread;
}

static void end_turn(struct trace_history *history, struct thread_history *thread,
		     const struct step *step)
{
	int64_t now = step->event->time;

	thread->state = state_of_code(history->codes, step->prev_state);
	if (is_runnable(thread)) {
		begin_stretch(history, thread, now, STRETCH_RUNNABLE, thread->cpu);
	} else if (thread->state == THREAD_DEAD) {
		begin_stretch(history, thread, now, STRETCH_UNKNOWN, UNKNOWN_NOT_RECORDED);
		thread->died_at = now;
	} else {
		open_wait(history, thread, now);
		thread->wait.is_uninterruptible = thread->state == THREAD_UNINTERRUPTIBLE;
		thread->wait.may_be_over = thread->early_waking != NEVER &&
					   now - thread->early_waking < MOST_EARLY_WAKING_NS;
		if (UNLIKELY(stopped_in(step->prev_state))) {
			thread->wait.blocked_in = BLOCKED_OTHER;
			thread->wait.function = name_format(&history->replay->reader->names, "%s",
							    stopped_in(step->prev_state));
		}
	}
}

void schedule_switch(struct trace_history *history, struct cpu_history *cpu,
		     const struct step *step)
{
	if (!event_is_compact(step->event))
		schedule_confirm(history, cpu, step);
	if (cpu->running && cpu->running != &history->idle)
		end_turn(history, cpu->running, step);
	else if (!cpu->running)
		history->unnamed_switch_at = step->event->time;
	history->has_switches = true;
	cpu->woken = NULL;
	start_turn(history, cpu, history_of(history, step->other), step->event->time);
}

/* The task that an event is the doing of, or NULL. */
static struct thread_history *actor_of(struct trace_history *history, struct cpu_history *cpu,
				       const struct step *step)
{
	enum event_context context = step->event->context;
	struct thread_history *thread = cpu->running;

	if (!event_is_compact(step->event))
		thread = schedule_confirm(history, cpu, step);
	if (context > CONTEXT_TASK || (context == CONTEXT_UNKNOWN && cpu->interrupt_depth) ||
	    !thread || thread == &history->idle || thread->serves_interrupts)
		return NULL;
	return thread;
}

/* What the events around a waking say of it. Its stack, if one follows, knows better. */
static void note_waker(struct cpu_history *cpu, struct thread_history *thread,
		       struct thread_history *waker, const struct step *step)
{
	struct open_wait *wait = &thread->wait;
	unsigned depth = MIN(cpu->interrupt_depth, MOST_NESTED_INTERRUPTS);

	wait->waker = waker;
	wait->woken_by = WOKEN_OTHER;
	if (waker) {
		wait->is_by_exiting_child =
			waker->is_exiting &&
			process_of(waker->thread)->parent_pid == process_of(thread->thread)->pid;
		return;
	}
	if (depth && cpu->interrupts[depth - 1].woken_by != WOKEN_UNSEEN)
		wait->woken_by = cpu->interrupts[depth - 1].woken_by;
	if (wait->woken_by == WOKEN_OTHER && cpu->disk_completed_at &&
	    step->event->time - cpu->disk_completed_at < MOST_COMPLETION_NS)
		wait->woken_by = WOKEN_DISK;
	/* Loopback delivery runs as a softirq inside the sender's own system call. */
	if (step->event->context == CONTEXT_SOFTIRQ && cpu->has_sender && cpu->sender &&
	    cpu->sender == cpu->running && (!depth || wait->woken_by == WOKEN_SOCKET)) {
		wait->waker = cpu->sender;
		wait->woken_by = WOKEN_SOCKET;
	}
}

void schedule_waking_stack(struct trace_history *history, struct cpu_history *cpu,
			   struct thread_history *thread, struct waking_stack stack)
{
	struct open_wait *wait = cpu->woken ? &cpu->woken->wait : NULL;

	cpu->woken = NULL;
	if (!wait || wait->stretch == TIMELINE_NONE)
		return;
	if (stack.woken_by != WOKEN_OTHER || wait->woken_by == WOKEN_SOCKET)
		wait->woken_by = stack.woken_by;
	if (stack.is_in_sender && thread != &history->idle)
		wait->waker = thread;
	else if (stack.is_local_packet)
		wait->waker = cpu->has_sender && thread->serves_interrupts ? cpu->sender : NULL;
	else if (wait->waker && wait->waker != thread)
		wait->waker = thread == &history->idle ? NULL : thread;
}

static void make_runnable(struct trace_history *history, struct thread_history *thread,
			  int64_t time, uint16_t cpu)
{
	thread->state = THREAD_WOKEN;
	thread->cpu = cpu;
	begin_stretch(history, thread, time, STRETCH_RUNNABLE, cpu);
}

void schedule_waking(struct trace_history *history, struct cpu_history *cpu,
		     const struct step *step)
{
	struct thread_history *waker = actor_of(history, cpu, step);
	struct thread_history *thread = history_of(history, step->other);
	int64_t now = step->event->time;

	history->has_wakings = true;
	cpu->woken = NULL;
	if (thread == &history->idle || thread->state == THREAD_PREEMPTED || thread == waker)
		return;
	if (thread->state == THREAD_RUNNING) {
		thread->early_waking = now;
		return;
	}
	/* Only a thread that has run since can be woken again. */
	if (is_runnable(thread)) {
		correct_stretch(thread, STRETCH_UNKNOWN, UNKNOWN_MISSING_EVENT);
		close_wait(history, thread);
	} else if (!thread->stretches.count && history->has_switches) {
		open_wait(history, thread, MAX(history->known.first, history->unnamed_switch_at));
		thread->wait.is_start_missing = true;
	}
	if (thread->wait.stretch != TIMELINE_NONE) {
		note_waker(cpu, thread, waker, step);
		prefetch_likely_wait(history, thread);
		cpu->woken = thread;
	}
	make_runnable(history, thread, now, step->target_cpu);
}

static void give_birth(struct trace_history *history, struct cpu_history *cpu,
		       struct thread_history *thread, const struct step *step)
{
	struct thread_history *creator = schedule_confirm(history, cpu, step);

	if (thread == &history->idle || thread == creator)
		return;
	thread->creator = creator == &history->idle ? NULL : creator;
	thread->born_at = step->event->time;
	make_runnable(history, thread, step->event->time, NO_CPU);
}

void schedule_new_task(struct trace_history *history, struct cpu_history *cpu,
		       const struct step *step)
{
	give_birth(history, cpu, history_of(history, step->other), step);
}

void schedule_enqueue(struct trace_history *history, struct cpu_history *cpu,
		      const struct step *step)
{
	struct thread_history *thread = history_of(history, step->other);
	int64_t now = step->event->time;

	if (step->role == ROLE_FIRST_WAKEUP && !thread->stretches.count)
		give_birth(history, cpu, thread, step);
	if (is_blocked(thread) && thread->wait.may_be_over) {
		thread->wait.stretch = TIMELINE_NONE;
		correct_stretch(thread, STRETCH_RUNNABLE, thread->cpu);
		thread->state = THREAD_WOKEN;
	} else if (is_blocked(thread) && step->role == ROLE_WAKEUP) {
		/* It can fire on another CPU than the waker's, so it names none. */
		make_runnable(history, thread, now, step->target_cpu);
	}
	if (!is_runnable(thread) || thread->cpu == step->target_cpu)
		return;
	if (step_moves_waiter(step, thread->state, stretch_start(thread), thread->cpu))
		begin_stretch(history, thread, now, STRETCH_RUNNABLE, step->target_cpu);
	else
		correct_stretch(thread, STRETCH_RUNNABLE, step->target_cpu);
	thread->cpu = step->target_cpu;
}

void schedule_loss(struct trace_history *history, struct cpu_history *cpu, int64_t time)
{
	history_add_loss(history,
			 (struct period){ MAX(cpu->last_event_at, history->known.first), time });
	cpu->confirmed_at = MAX(cpu->confirmed_at, cpu->last_event_at);
	cpu->woken = NULL;
	lose_track(history, cpu, UNKNOWN_LOST);
}

void schedule_finish(struct trace_history *history)
{
	for (size_t i = 0; i < history->threads.count; i++)
		if (history->threads.items[i])
			close_wait(history, history->threads.items[i]);
}
