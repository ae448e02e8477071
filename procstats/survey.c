#include "procstats/survey.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/map.h"
#include "procstats/proc.h"

static bool copy_pids(pid_list *copy, const pid_list *list)
{
	*copy = (pid_list){ 0 };
	if (!list->count)
		return true;
	if (!ARRAY_RESERVE(copy, list->count))
		return false;
	copy->count = list->count;
	memcpy(copy->items, list->items, list->count * sizeof(list->items[0]));
	return true;
}

bool pid_list_has(const pid_list *list, int32_t pid)
{
	for (size_t i = 0; i < list->count; i++)
		if (list->items[i] == pid)
			return true;
	return false;
}

struct survey *survey_new(int proc_root, const struct survey_request *request)
{
	struct survey *survey = calloc(1, sizeof(*survey));

	if (!survey)
		return NULL;
	struct survey_request *own = &survey->request;
	own->scans = request->scans;
	own->names_threads = request->names_threads;
	own->counter_groups = request->counter_groups;
	own->is_limited = request->is_limited;
	survey->proc_root = fcntl(proc_root, F_DUPFD_CLOEXEC, 0);
	if (survey->proc_root < 0 || !copy_pids(&own->lookups, &request->lookups) ||
	    !copy_pids(&own->chosen, &request->chosen) ||
	    !copy_pids(&own->memoryless, &request->memoryless) ||
	    !copy_pids(&own->stuck, &request->stuck)) {
		survey_free(survey);
		return NULL;
	}
	return survey;
}

void survey_free(void *job)
{
	struct survey *survey = job;

	fd_cleanup(&survey->proc_root);
	free(survey->request.lookups.items);
	free(survey->request.chosen.items);
	free(survey->request.memoryless.items);
	free(survey->request.stuck.items);
	fact_list_clear(&survey->facts);
	free(survey->samples.items);
	free(survey->memoryless.items);
	free(survey);
}

/* Shows progress. Returns whether the process is safe to read in full. */
static bool approach(struct survey *survey, int32_t pid)
{
	atomic_store_explicit(&survey->current_pid, pid, memory_order_relaxed);
	atomic_fetch_add_explicit(&survey->steps, 1, memory_order_relaxed);
	return !pid_list_has(&survey->request.stuck, pid);
}

static bool read_task(struct survey *survey, int32_t tid, struct fact *fact)
{
	unsigned parts = approach(survey, tid) ? PROC_COMMAND | PROC_START_TIME : 0;

	return proc_read_task(survey->proc_root, tid, parts, fact);
}

/* Returns the task's process, or 0. */
static int32_t look_up(struct survey *survey, struct map *done, int32_t tid)
{
	struct fact fact;
	bool is_new = true;

	map_put(done, &tid, sizeof(tid), &is_new);
	if (!is_new)
		return 0;
	if (!read_task(survey, tid, &fact))
		fact.kind = FACT_MISSING;
	fact_list_add(&survey->facts, &fact);
	return fact.tgid;
}

static void look_up_all(struct survey *survey)
{
	const pid_list *lookups = &survey->request.lookups;
	struct map done = MAP_OF(bool);

	for (size_t i = 0; i < lookups->count; i++) {
		int32_t tgid = look_up(survey, &done, lookups->items[i]);

		/* Its process may be gone by the next round. */
		if (tgid)
			look_up(survey, &done, tgid);
	}
	map_clear(&done, NULL);
}

struct thread_scan {
	struct survey *survey;
	int32_t pid;
	bool is_nested;
};

static void scan_thread(void *context, int dir, int32_t tid, uint64_t listed_ns)
{
	const struct thread_scan *scan = context;
	struct fact fact = {
		.kind = FACT_READ, .time_ns = listed_ns, .tid = tid, .tgid = scan->pid
	};
	char text[PROC_TEXT_SIZE];
	char name[TASK_COMM_SIZE];

	if (tid == scan->pid)
		return;
	approach(scan->survey, scan->pid);
	if (scan->is_nested) {
		if (!proc_read_file(dir, tid, "status", text, sizeof(text)) ||
		    !proc_parse_status(text, &fact, name, sizeof(name)))
			return;
	} else if (scan->survey->request.names_threads) {
		if (!proc_read_file(dir, tid, "comm", text, sizeof(text)) || !text[0])
			return;
		text[strlen(text) - 1] = '\0'; /* the newline */
		fact_set_comm(&fact, text);
	}
	fact.is_scanned = true;
	fact_list_add(&scan->survey->facts, &fact);
}

static void scan_process(void *context, int dir, int32_t pid, uint64_t listed_ns)
{
	struct survey *survey = context;
	struct fact fact;
	char path[32];

	(void)listed_ns;
	if (!read_task(survey, pid, &fact))
		return;
	struct thread_scan scan = { survey, fact.tgid, fact.nested_ids };
	fact.is_scanned = true;
	fact_list_add(&survey->facts, &fact);
	snprintf(path, sizeof(path), "%d/task", pid);
	if (!fact.is_kthread)
		proc_list(dir, path, scan_thread, &scan);
}

static int by_number(const void *left, const void *right)
{
	return *(const int32_t *)left - *(const int32_t *)right;
}

static void poll_process(void *context, int dir, int32_t pid, uint64_t listed_ns)
{
	struct survey *survey = context;
	const pid_list *memoryless = &survey->request.memoryless;
	struct sample sample = { .time_ns = listed_ns, .pid = pid };
	unsigned groups = survey->request.counter_groups;

	if (!approach(survey, pid))
		groups &= COUNTERS_MEMORY;
	if (memoryless->count &&
	    bsearch(&pid, memoryless->items, memoryless->count, sizeof(pid), by_number))
		groups &= COUNTERS_RUNTIME;
	if (!sample_read(dir, groups, &sample))
		(void)ARRAY_PUSH(&survey->memoryless, pid);
	if (sample.present)
		(void)ARRAY_PUSH(&survey->samples, sample);
}

static void visit_processes(struct survey *survey, proc_visitor visit)
{
	const pid_list *chosen = &survey->request.chosen;

	if (!survey->request.is_limited)
		proc_list(survey->proc_root, ".", visit, survey);
	for (size_t i = 0; i < chosen->count; i++)
		visit(survey, survey->proc_root, chosen->items[i], clock_boot_ns());
}

void survey_run(void *job)
{
	struct survey *survey = job;
	pid_list *memoryless = &survey->memoryless;

	look_up_all(survey);
	if (survey->request.scans)
		visit_processes(survey, scan_process);
	if (survey->request.counter_groups)
		visit_processes(survey, poll_process);
	if (memoryless->count)
		qsort(memoryless->items, memoryless->count, sizeof(int32_t), by_number);
}
