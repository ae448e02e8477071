#include "report/summary/waits.h"

#include <stdlib.h>

/* A thread with the name that it had then. */
struct named_thread {
	const struct thread *thread;
	const struct name *name;
};

struct long_wait {
	struct cpu_wait wait;
	uint64_t latency, held_ns;
	unsigned cpu;
	struct named_thread waiter, waker, holder;
	enum event_context context; /* of the waking */
	bool is_settled;	    /* the holder has been looked for */
};

static const uint64_t class_limits[LATENCY_CLASSES] = {
	1000,	 3000,	   10000,    30000,	100000,	   300000,     1000000,
	3000000, 10000000, 30000000, 100000000, 300000000, 1000000000, UINT64_MAX,
};

void waits_init(struct waits *waits, struct cpu_loads *loads, size_t worst_wanted)
{
	struct reader *reader = loads->focus->replay->reader;

	*waits = (struct waits){
		.focus = loads->focus,
		.loads = loads,
		.codes = state_codes_of(&reader->facts),
		.broken_at = calloc(LIMIT_CPUS, sizeof(int64_t)),
		.wakeups = { calloc(worst_wanted, sizeof(struct long_wait)), 0, worst_wanted },
		.preemptions = { calloc(worst_wanted, sizeof(struct long_wait)), 0, worst_wanted },
	};
	cpu_holders_init(&waits->holders, loads->focus);
	diagnostics_check_memory(&reader->diagnostics, waits->broken_at && waits->wakeups.items &&
							       waits->preemptions.items);
}

void waits_clear(struct waits *waits)
{
	cpu_holders_clear(&waits->holders);
	durations_clear(&waits->latencies);
	free(waits->broken_at);
	free(waits->wakeups.items);
	free(waits->preemptions.items);
}

static struct named_thread named_thread_of(const struct thread *thread)
{
	return (struct named_thread){ thread, thread ? thread->name : NULL };
}

static void keep_among_worst(struct worst_waits *worst, const struct step *step, uint64_t latency)
{
	const struct thread *thread = step->other;
	bool was_woken = thread->state == THREAD_WOKEN;

	worst->count = MIN(worst->count + 1, worst->wanted);

	size_t at = worst->count - 1;
	for (; at > 0 && worst->items[at - 1].latency < latency; at--)
		worst->items[at] = worst->items[at - 1];
	/* If it turns up on another CPU, it moved at a time that the trace does not give. */
	worst->items[at] = (struct long_wait){
		.wait = { thread, thread->state_since, step->event->time,
			  thread->cpu == step->event->cpu ? thread->cpu : NO_CPU },
		.latency = latency,
		.cpu = step->event->cpu,
		.waiter = named_thread_of(thread),
		.waker = named_thread_of(was_woken ? thread->waker : NULL),
		.context = was_woken ? thread->waking_context : CONTEXT_UNKNOWN,
	};
}

static inline void count_wait(struct waits *waits, const struct step *step)
{
	uint64_t latency = (uint64_t)(step->event->time - step->other->state_since);
	struct worst_waits *worst = &waits->preemptions;
	size_t index = 0;

	if (step->other->state == THREAD_WOKEN) {
		if (UNLIKELY(!durations_add(&waits->latencies, latency)))
			diagnostics_check_memory(&waits->focus->replay->reader->diagnostics, false);
		while (latency >= class_limits[index])
			index++;
		waits->histogram[index]++;
		worst = &waits->wakeups;
	} else {
		waits->preemption_count++;
		waits->preemption_total += latency;
	}
	if (worst->count < worst->wanted || latency > worst->items[worst->count - 1].latency)
		keep_among_worst(worst, step, latency);
}

/* This is put off for as long as it can be, since most waits soon leave the list again. */
static void find_holders(struct waits *waits, struct worst_waits *worst)
{
	for (struct long_wait *wait = worst->items; wait < worst->items + worst->count; wait++) {
		if (wait->is_settled)
			continue;

		struct cpu_holder holder = cpu_holders_find(&waits->holders, &wait->wait);
		wait->holder = named_thread_of(holder.thread);
		wait->held_ns = holder.ns;
		wait->is_settled = true;
	}
}

/* Whether the thread may have had a turn that the trace lacks, so that its state is stale. */
static inline bool is_across_break(const struct waits *waits, const struct thread *thread,
				   uint16_t cpu)
{
	return waits->lost_at > thread->state_since ||
	       (thread_is_runnable(thread->state) && cpu < LIMIT_CPUS &&
		waits->broken_at[cpu] > thread->state_since);
}

static inline void change_state(const struct waits *waits, struct thread *thread,
				enum thread_state state, int64_t now)
{
	uint64_t ns = focus_overlap(waits->focus, thread->state_since, now);

	if (thread_is_runnable(thread->state)) {
		thread->usage.wait += ns;
		if (focus_has_thread(waits->focus, thread))
			cpu_loads_add_wait(waits->loads, thread->state_since, now);
	} else if (thread->state == THREAD_UNINTERRUPTIBLE) {
		thread->usage.uninterruptible += ns;
	}
	thread->state = state;
	thread->state_since = now;
}

void waits_switch(struct waits *waits, const struct step *step)
{
	struct thread *old = step->thread;
	struct thread *next = step->other;
	uint16_t cpu = step->event->cpu;
	int64_t now = step->event->time;

	if (UNLIKELY(cpu_holders_are_full(&waits->holders))) {
		find_holders(waits, &waits->wakeups);
		find_holders(waits, &waits->preemptions);
		cpu_holders_trim(&waits->holders, now);
	}
	cpu_holders_switch(&waits->holders, step);
	/* A filter leaves out switches too, but none of a traced thread. */
	if (UNLIKELY(step->follows_gap) && !(waits->focus->scheduled & FAMILY_TRACED))
		waits->broken_at[cpu] = now;
	if (!old)
		return;
	/* If it was not running, events were lost, and the time in its last state is unknown. */
	old->state = old->tid ? state_of_code(waits->codes, step->prev_state) : THREAD_UNKNOWN;
	old->state_since = now;
	old->cpu = cpu;
	if (old->state == THREAD_DEAD && process_of(old)->pid == old->tid)
		process_of(old)->died_at = now;
	if (!next->tid || !focus_sees_turns(waits->focus, next))
		return;
	if (UNLIKELY(is_across_break(waits, next, cpu) || is_across_break(waits, next, next->cpu)))
		next->state = THREAD_UNKNOWN;
	if (thread_is_runnable(next->state) && focus_has_time(waits->focus, next->state_since) &&
	    focus_has_thread(waits->focus, next))
		count_wait(waits, step);
	change_state(waits, next, THREAD_RUNNING, now);
}

void waits_wake(struct waits *waits, const struct step *step)
{
	struct thread *woken = step->other;
	enum event_context context = step->event->context;

	if (!step->thread || !woken->tid || !focus_sees_turns(waits->focus, woken) ||
	    woken->state == THREAD_RUNNING)
		return;
	/*
	 * One that was preempted on its way to sleep can be woken. Any other that is waiting for a
	 * CPU must have had one since, unseen.
	 */
	if (UNLIKELY(woken->state == THREAD_WOKEN || woken->state == THREAD_YIELDED ||
		     is_across_break(waits, woken, woken->cpu)))
		woken->state = THREAD_UNKNOWN;
	if (woken->state != THREAD_PREEMPTED)
		woken->cpu = step->role == ROLE_WAKING ? step->target_cpu : NO_CPU;
	change_state(waits, woken, THREAD_WOKEN, step->event->time);
	/* The thread that an interrupt finds running has no part in what it does. */
	woken->waker = context <= CONTEXT_TASK && step->thread->tid ? step->thread : NULL;
	woken->waking_context = context;
}

void waits_enqueue(struct waits *waits, const struct step *step)
{
	struct thread *thread = step->other;

	if (!thread_is_runnable(thread->state) || thread->cpu == step->target_cpu)
		return;
	if (is_across_break(waits, thread, thread->cpu))
		thread->state = THREAD_UNKNOWN;
	else if (step_moves_waiter(step, thread->state, thread->state_since, thread->cpu))
		cpu_holders_move(&waits->holders, thread, thread->cpu, step->event->time);
	thread->cpu = step->target_cpu;
}

void waits_lose(struct waits *waits, const struct step *step)
{
	waits->lost_at = step->event->time;
	cpu_loads_lose(waits->loads, step->event->cpu);
}

void waits_finish(struct waits *waits, const struct task_table *tasks)
{
	int64_t end = waits->loads->edges[LOAD_STEPS];

	find_holders(waits, &waits->wakeups);
	find_holders(waits, &waits->preemptions);
	for (size_t i = 0; i < tasks->threads.count; i++) {
		struct thread *thread = tasks->threads.items[i];

		if (thread->state == THREAD_UNINTERRUPTIBLE && !thread_is_gone(thread) &&
		    focus_sees_turns(waits->focus, thread))
			thread->usage.unfinished_uninterruptible =
				focus_overlap(waits->focus, thread->state_since, end);
	}
}

static json_t *named_thread_json(struct named_thread named_thread)
{
	if (!named_thread.thread)
		return json_null();
	return json_pack(
		"{si si so}", "pid", process_of(named_thread.thread)->pid, "tid",
		named_thread.thread->tid, "name",
		json_of_name(named_thread.name ? named_thread.name : named_thread.thread->name));
}

static json_t *wait_json(const struct long_wait *wait, int64_t origin)
{
	static const char *const contexts[] = { NULL, "task", "softirq", "hardirq", "nmi" };

	return json_pack("{so sI si so so ss? so so}", "latency_ns", json_of_count(wait->latency),
			 "time_ns", (json_int_t)(wait->wait.start - origin), "cpu", (int)wait->cpu,
			 "thread", named_thread_json(wait->waiter), "waker",
			 named_thread_json(wait->waker), "woken_in", contexts[wait->context],
			 "held_by", named_thread_json(wait->holder), "held_ns",
			 json_of_count(wait->held_ns));
}

static json_t *worst_json(const struct waits *waits, const struct worst_waits *worst)
{
	json_t *list = json_array();

	for (size_t i = 0; i < worst->count; i++)
		json_list_add(&list, wait_json(&worst->items[i], waits->focus->origin));
	return list;
}

static json_t *histogram_json(const uint64_t *counts)
{
	json_t *classes = json_array();
	size_t first = 0;
	size_t end = LATENCY_CLASSES;

	while (first < end && !counts[first])
		first++;
	while (first < end && !counts[end - 1])
		end--;
	for (size_t i = first; i < end; i++)
		json_list_add(&classes,
			      json_pack("{so so so}", "from_ns",
					json_of_count(i ? class_limits[i - 1] : 0), "to_ns",
					i + 1 < LATENCY_CLASSES ? json_of_count(class_limits[i])
								: json_null(),
					"count", json_of_count(counts[i])));
	return classes;
}

json_t *wakeups_json(struct waits *waits)
{
	return durations_describe(&waits->latencies,
				  json_pack("{so so}", "histogram",
					    histogram_json(waits->histogram), "worst",
					    worst_json(waits, &waits->wakeups)));
}

json_t *preemptions_json(const struct waits *waits)
{
	return json_pack("{so so so}", "count", json_of_count(waits->preemption_count), "total_ns",
			 json_of_count(waits->preemption_total), "worst",
			 worst_json(waits, &waits->preemptions));
}
