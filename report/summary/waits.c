#include "report/summary/waits.h"

#include <stdlib.h>

/* A thread with the name that it had then. */
struct named_thread {
	const struct thread *thread;
	const struct name *name;
};

struct wakeup {
	int64_t time;
	uint64_t latency, held_ns;
	unsigned cpu;
	struct named_thread woken, waker, holder;
};

static const uint64_t class_limits[LATENCY_CLASSES] = {
	1000,	 3000,	   10000,    30000,	100000,	   300000,     1000000,
	3000000, 10000000, 30000000, 100000000, 300000000, 1000000000, UINT64_MAX,
};

void waits_init(struct waits *waits, struct cpu_loads *loads, size_t worst_wanted)
{
	struct reader *reader = loads->focus->replay->reader;

	*waits = (struct waits){ .focus = loads->focus,
				 .loads = loads,
				 .codes = state_codes_of(&reader->facts),
				 .worst = calloc(worst_wanted, sizeof(struct wakeup)),
				 .worst_wanted = worst_wanted };
	diagnostics_check_memory(&reader->diagnostics, waits->worst);
}

void waits_clear(struct waits *waits)
{
	durations_clear(&waits->latencies);
	free(waits->worst);
}

static struct named_thread named_thread_of(const struct thread *thread)
{
	return (struct named_thread){ thread, thread ? thread->name : NULL };
}

static void keep_among_worst(struct waits *waits, const struct step *step, uint64_t latency)
{
	const struct thread *thread = step->other;
	struct cpu_holder holder =
		cpu_loads_holder(waits->loads, step->event->cpu, thread->state_since);

	waits->worst_count = MIN(waits->worst_count + 1, waits->worst_wanted);

	size_t at = waits->worst_count - 1;
	for (; at > 0 && waits->worst[at - 1].latency < latency; at--)
		waits->worst[at] = waits->worst[at - 1];
	waits->worst[at] = (struct wakeup){ .time = thread->state_since,
					    .latency = latency,
					    .held_ns = holder.ns,
					    .cpu = step->event->cpu,
					    .woken = named_thread_of(thread),
					    .waker = named_thread_of(thread->waker),
					    .holder = named_thread_of(holder.thread) };
}

static void count_latency(struct waits *waits, const struct step *step)
{
	uint64_t latency = (uint64_t)(step->event->time - step->other->state_since);
	size_t index = 0;

	if (UNLIKELY(!durations_add(&waits->latencies, latency)))
		diagnostics_check_memory(&waits->focus->replay->reader->diagnostics, false);
	while (latency >= class_limits[index])
		index++;
	waits->histogram[index]++;
	if (waits->worst_count < waits->worst_wanted ||
	    latency > waits->worst[waits->worst_count - 1].latency)
		keep_among_worst(waits, step, latency);
}

static inline void change_state(const struct waits *waits, struct thread *thread,
				enum thread_state state, int64_t now)
{
	uint64_t ns = focus_overlap(waits->focus, thread->state_since, now);

	if (thread->state >= THREAD_WOKEN && thread->state <= THREAD_PREEMPTED) {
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
	int64_t now = step->event->time;

	if (!old)
		return;
	/* If it was not running, events were lost, and the time in its last state is unknown. */
	old->state = state_of_code(waits->codes, step->prev_state);
	old->state_since = now;
	if (old->state == THREAD_DEAD && process_of(old)->pid == old->tid)
		process_of(old)->died_at = now;
	if (!next->tid || !focus_sees_turns(waits->focus, next))
		return;
	if (next->state == THREAD_WOKEN && focus_has_time(waits->focus, next->state_since) &&
	    focus_has_thread(waits->focus, next))
		count_latency(waits, step);
	change_state(waits, next, THREAD_RUNNING, now);
}

void waits_wake(struct waits *waits, const struct step *step)
{
	struct thread *woken = step->other;

	/* One that was preempted on its way to sleep can be woken, so that state is not here. */
	if (!step->thread || !woken->tid || !focus_sees_turns(waits->focus, woken) ||
	    (woken->state >= THREAD_RUNNING && woken->state <= THREAD_YIELDED))
		return;
	change_state(waits, woken, THREAD_WOKEN, step->event->time);
	woken->waker = step->thread;
}

void waits_finish(struct waits *waits, const struct task_table *tasks)
{
	int64_t end = waits->loads->edges[LOAD_STEPS];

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

static json_t *wakeup_json(const struct wakeup *wakeup, int64_t origin)
{
	return json_pack("{so sI si so so so so}", "latency_ns", json_of_count(wakeup->latency),
			 "time_ns", (json_int_t)(wakeup->time - origin), "cpu", (int)wakeup->cpu,
			 "thread", named_thread_json(wakeup->woken), "waker",
			 named_thread_json(wakeup->waker), "held_by",
			 named_thread_json(wakeup->holder), "held_ns",
			 json_of_count(wakeup->held_ns));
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

json_t *waits_json(struct waits *waits)
{
	json_t *worst = json_array();

	for (size_t i = 0; i < waits->worst_count; i++)
		json_list_add(&worst, wakeup_json(&waits->worst[i], waits->focus->origin));
	return durations_describe(&waits->latencies,
				  json_pack("{so so}", "histogram",
					    histogram_json(waits->histogram), "worst", worst));
}
