#include "report/explain/throttling.h"

/* So many timers of other cgroups may fire between a renewal and the thread's turn. */
#define MOST_REFILLS_TRIED 64
#define POLL_SLACK_NS (300 * (int64_t)NS_PER_MS)

static size_t count_refills_before(const struct trace_history *history, int64_t time)
{
	return PARTITION_POINT(history->refills.count, i, history->refills.items[i].time <= time);
}

/* Whether the CPU had nothing to do up to `end`, though the thread was in its queue. */
static bool was_idle_before(struct trace_history *history, uint32_t cpu, int64_t start, int64_t end)
{
	if (cpu >= history->cpu_count || history->replay->reader->facts.traced_pids.count)
		return false;

	struct timeline *timeline = &history->cpus[cpu].stretches;
	int64_t idle = 0;
	int64_t busy = 0;
	for (uint32_t i = timeline_find(timeline, end);
	     i != TIMELINE_NONE && end > start && busy < LEAST_THROTTLED_IDLE_NS; i--) {
		int64_t since = MAX(timeline_time(timeline, i), start);

		*(stretch_state(timeline->changes[i].value) == CPU_IDLE ? &idle : &busy) +=
			end - since;
		if (idle >= LEAST_THROTTLED_IDLE_NS)
			return true;
		end = since;
	}
	return false;
}

/* The first poll at or after `time`. */
static size_t find_poll(const struct cgroup_table *cgroups, int64_t time)
{
	return PARTITION_POINT(cgroups->throttlings.count, i,
			       cgroups->throttlings.items[i].until < time);
}

/*
 * The cgroup, at or above this one, that the kernel says was throttled up to `time`, and for how
 * long. It counts the time only afterwards, so the poll that matters is the next one.
 */
static const struct name *throttled_ancestor(const struct trace_history *history,
					     const struct name *cpu_path, int64_t time,
					     int64_t slack, int64_t *ns)
{
	const struct cgroup_table *cgroups = &history->replay->cgroups;
	const struct throttling *best = NULL;

	*ns = 0;
	for (size_t i = find_poll(cgroups, time - slack); i < cgroups->throttlings.count; i++) {
		const struct throttling *poll = &cgroups->throttlings.items[i];

		if (poll->since > time + LEAST_THROTTLED_IDLE_NS)
			break;
		if (!cgroup_path_is_within(cpu_path, poll->cpu_path))
			continue;
		*ns = MIN(*ns + poll->ns, LIMIT_TIME - 1);
		if (!best || poll->ns > best->ns)
			best = poll;
	}
	return best ? best->cpu_path : NULL;
}

/* While a thread of the same cgroup had the CPU, the quota had not run out yet. */
static int64_t after_siblings(struct trace_history *history, uint32_t cpu,
			      const struct name *cgroup, struct period period)
{
	struct timeline *timeline = cpu < history->cpu_count ? &history->cpus[cpu].stretches : NULL;

	for (uint32_t i = timeline ? timeline_find(timeline, period.last) : TIMELINE_NONE;
	     i != TIMELINE_NONE && timeline_end(timeline, i) > period.first; i--) {
		uint32_t value = timeline->changes[i].value;

		if (stretch_state(value) == CPU_THREAD &&
		    cgroup_path_is_within(
			    history_cpu_path_at(history,
						history->threads.items[stretch_number(value)],
						timeline_time(timeline, i)),
			    cgroup))
			return MIN(timeline_end(timeline, i), period.last);
	}
	return period.first;
}

/* Whether a renewal ended a time of throttling, which began no earlier than `start`. */
static bool try_refill(struct trace_history *history, const struct name *cpu_path, uint32_t cpu,
		       int64_t start, const struct refill *refill, struct throttled *throttled)
{
	struct period period = { start, refill->time };
	bool was_idle = was_idle_before(history, cpu, start, refill->time);

	if (refill->is_real_time) {
		if (was_idle)
			*throttled = (struct throttled){ start, refill->time, NULL,
							 "sched_rt_period_timer" };
		return was_idle;
	}

	/* A cgroup that is removed at once has no later poll. */
	int64_t counted;
	const struct name *cgroup = throttled_ancestor(history, cpu_path, refill->time,
						       was_idle ? POLL_SLACK_NS : 0, &counted);
	if (cgroup)
		period.first = after_siblings(history, cpu, cgroup, period);
	if (period.first == period.last ||
	    (!was_idle && counted <= (period.last - period.first) / 2))
		return false;
	if (!cgroup && name_span(cpu_path).size > 1)
		cgroup = cpu_path;
	*throttled = (struct throttled){ period.first, period.last, cgroup };
	return true;
}

struct throttled throttled_within(struct trace_history *history, struct thread_history *thread,
				  uint32_t cpu, int64_t start, int64_t end)
{
	struct throttled throttled = { start, start };

	if (!history->refills.count || end - start < LEAST_THROTTLED_IDLE_NS / 10)
		return throttled;

	const struct name *cpu_path = history_cpu_path_at(history, thread, end);
	size_t last = count_refills_before(history, end);
	for (size_t i = last; i > 0 && last - i < MOST_REFILLS_TRIED; i--) {
		const struct refill *refill = &history->refills.items[i - 1];

		if (refill->time <= start ||
		    try_refill(history, cpu_path, cpu, start, refill, &throttled))
			break;
	}
	return throttled;
}
