#include "perf/sampling/event_set.h"

#include <sys/resource.h>

#include "base/cleanup.h"
#include "base/directory.h"
#include "perf/sampling/task_status.h"

#define MOST_SCANS 4
/* Beyond this many threads times CPUs, it is cheaper to sample all and choose afterwards. */
#define MOST_THREAD_EVENTS 2048

#define FOR_EACH_CPU(events, set)                        \
	/* NOLINTNEXTLINE(bugprone-macro-parentheses) */ \
	for (struct cpu_events *events = (set)->cpus;    \
	     (set)->cpus && (events) < (set)->cpus + (set)->settings->cpu_count; (events)++)

static void list_polls(struct event_set *set)
{
	set->poll_count = 1;
	set->task_poll_count = 0;
	for (int of_tasks = 0; of_tasks < 2; of_tasks++) {
		FOR_EACH_CPU(events, set)
		{
			for (size_t i = 0; i < events->ring_count; i++) {
				if ((events->rings[i].role == RING_OF_TASKS) != of_tasks)
					continue;
				set->polls[set->poll_count++] =
					(struct pollfd){ events->rings[i].fd, POLLIN };
				set->task_poll_count += of_tasks;
			}
		}
	}
}

/* Adds the threads that are not listed yet to the end of the list. */
static int list_threads(struct event_set *set, struct error *err)
{
	for (size_t i = 0; i < set->settings->pids.count; i++) {
		int32_t pid = set->settings->pids.items[i];
		AUTO_DIR DIR *listing = directory_open(AT_FDCWD, task_path(pid, "task").text);

		for (const struct dirent *entry; (entry = directory_next(listing, "[1-9]*"));) {
			int32_t tid = atoi(entry->d_name);
			int32_t *its_pid = map_put(&set->threads, &tid, sizeof(tid), NULL);

			if (!its_pid)
				return error_no_memory(err);
			*its_pid = pid;
		}
	}
	return 0;
}

static int follow_thread(struct event_set *set, const int32_t *listed, struct error *err)
{
	FOR_EACH_CPU(events, set)
	if (events->fds.count && cpu_events_follow(events, set->settings,
						   (int32_t)load32(map_key(listed).data), err) < 0)
		return -err->code;
	return 0;
}

/* A thread that is not yet followed may start another, so look again until none is new. */
static int follow_threads(struct event_set *set, struct error *err)
{
	const int32_t *next = map_first(&set->threads);

	for (int scan = 0; next && scan < MOST_SCANS; scan++) {
		const int32_t *last = NULL;

		for (; next; next = map_next(last = next))
			if (follow_thread(set, next, err) < 0)
				return -err->code;
		if (list_threads(set, err) < 0)
			return -err->code;
		next = map_next(last);
	}
	return 0;
}

/* Each CPU, thread and mapped file takes descriptors. */
static rlim_t raise_file_limit(void)
{
	struct rlimit files = { 0 };

	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
	return files.rlim_cur;
}

int event_set_open(struct event_set *set, const struct perf_settings *settings, struct error *err)
{
	size_t most_rings = settings->cpu_count * (settings->samplers.count + 2);
	size_t most_thread_events = MIN(raise_file_limit() / 4, MOST_THREAD_EVENTS);

	*set = (struct event_set){
		.settings = settings,
		.cpus = calloc(settings->cpu_count, sizeof(*set->cpus)),
		.heap = calloc(most_rings, sizeof(void *)),
		.polls = calloc(1 + most_rings, sizeof(*set->polls)),
		.threads = MAP_OF(int32_t),
	};
	if (!set->cpus || !set->heap || !set->polls)
		return error_no_memory(err);
	if (settings->blocked_sampler >= 0 && list_threads(set, err) < 0)
		return -err->code;

	size_t thread_count = map_count(&set->threads);
	bool by_thread = thread_count && thread_count * settings->cpu_count <= most_thread_events;
	FOR_EACH_CPU(events, set)
	{
		events->cpu = (int)(events - set->cpus);
		if (cpu_events_open(events, settings, by_thread, err) < 0 && err->code != ENODEV)
			return -err->code;
	}
	list_polls(set);
	return by_thread ? follow_threads(set, err) : 0;
}

void event_set_close(struct event_set *set)
{
	FOR_EACH_CPU(events, set)
	cpu_events_close(events);
	free(TAKE(set->cpus));
	free(TAKE(set->heap));
	free(TAKE(set->polls));
	map_clear(&set->threads, NULL);
}

void event_set_switch(const struct event_set *set, bool on)
{
	FOR_EACH_CPU(events, set)
	cpu_events_switch(events, on);
}

unsigned event_set_follow_hotplug(struct event_set *set)
{
	unsigned started = 0;
	struct error ignored;

	FOR_EACH_CPU(events, set)
	{
		if (events->fds.count && cpu_events_have_stopped(events))
			cpu_events_close(events);
		if (events->fds.count ||
		    cpu_events_open(events, set->settings, false, &ignored) < 0)
			continue;
		cpu_events_switch(events, true);
		started++;
	}
	list_polls(set);
	return started;
}

static void sift_down(struct perf_ring **heap, size_t count, size_t at)
{
	struct perf_ring *ring = heap[at];

	for (size_t child; (child = 2 * at + 1) < count; at = child) {
		child += child + 1 < count &&
			 heap[child + 1]->next_time_ns < heap[child]->next_time_ns;
		if (ring->next_time_ns <= heap[child]->next_time_ns)
			break;
		heap[at] = heap[child];
	}
	heap[at] = ring;
}

/*
 * `until_ns` was read before the heads are. So whatever caused a record that is shown, such as the
 * mapping that a sample is in, has been written by then, on whichever CPU.
 */
unsigned event_set_drain(struct event_set *set, uint64_t until_ns, record_visitor visit,
			 void *context)
{
	uint64_t room[RING_LARGEST_RECORD / sizeof(uint64_t)];
	struct perf_ring **heap = set->heap;
	size_t count = 0;
	unsigned untold = 0;

	FOR_EACH_CPU(events, set)
	for (size_t i = 0; i < events->ring_count; i++)
		if (perf_ring_refresh(&events->rings[i]))
			heap[count++] = &events->rings[i];
	for (size_t at = count / 2; at-- > 0;)
		sift_down(heap, count, at);
	while (count && heap[0]->next_time_ns <= until_ns) {
		visit(context, heap[0], perf_ring_first(heap[0], room));
		if (!perf_ring_advance(heap[0]))
			heap[0] = heap[--count];
		sift_down(heap, count, 0);
	}
	FOR_EACH_CPU(events, set)
	for (size_t i = 0; i < events->ring_count; i++)
		untold += events->rings[i].full_at != 0;
	return untold;
}
