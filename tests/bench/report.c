/*
 * `tracetap report` on generated scheduling events: its time, and its peak memory as the events
 * and the threads grow. Run it from the top of the checkout. Exits 1 if the target is missed.
 */
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/units.h"
#include "tests/report/simulation.h"

#define PROGRAM "build/tracetap"
#define TRACE "build/report-bench.pftrace"
#define RUNS 5
#define MILLION UINT64_C(1000000)
#define TARGET_EVENTS (10 * MILLION)
#define TARGET_SECONDS 2.0

static const struct workload {
	uint64_t events;
	unsigned cpus, threads;
	bool is_compact;
} workloads[] = {
	{ TARGET_EVENTS, 8, 1000, true },   { MILLION, 8, 1000, true },
	{ 30 * MILLION, 8, 1000, true },    { TARGET_EVENTS, 8, 100000, true },
	{ TARGET_EVENTS, 128, 1000, true }, { TARGET_EVENTS, 8, 1000, false },
};

struct cost {
	double seconds, cpu_seconds;
	long peak_kib;
};

static void require(bool condition, const char *what)
{
	if (condition)
		return;
	fprintf(stderr, "report: could not %s\n", what);
	exit(1);
}

static double seconds_of(struct timeval time)
{
	return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

/* In a child, so that its memory is not inherited by the measured ones. */
static void generate(const struct workload *workload)
{
	int status;

	if (fork() == 0) {
		struct simulation sim = { fopen(TRACE, "we"),  1,
					  workload->events,    workload->cpus,
					  workload->threads,   SIM_MOST_BUNDLED,
					  workload->is_compact };

		if (sim.out)
			sim_run(&sim);
		_exit(!sim.out || ferror(sim.out) || fclose(sim.out) != 0);
	}
	require(wait(&status) > 0 && status == 0, "write " TRACE);
}

static struct cost run_once(void)
{
	uint64_t start = clock_ns(CLOCK_MONOTONIC);
	struct rusage usage;
	int status;

	if (fork() == 0) {
		dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDOUT_FILENO);
		execl(PROGRAM, PROGRAM, "report", TRACE, NULL);
		_exit(127);
	}
	require(wait3(&status, 0, &usage) > 0 && status == 0, "run " PROGRAM);
	return (struct cost){ (double)(clock_ns(CLOCK_MONOTONIC) - start) / 1e9,
			      seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime),
			      usage.ru_maxrss };
}

static int compare_costs(const void *left, const void *right)
{
	double difference =
		((const struct cost *)left)->seconds - ((const struct cost *)right)->seconds;

	return (difference > 0) - (difference < 0);
}

static struct cost measure(const struct workload *workload)
{
	struct cost costs[RUNS];

	generate(workload);
	for (size_t i = 0; i < RUNS; i++)
		costs[i] = run_once();
	qsort(costs, RUNS, sizeof(costs[0]), compare_costs);

	struct cost median = costs[RUNS / 2];
	printf("| %s | %u | %s | %s | %.2f | %.2f | %.1f |\n", units_count(workload->events).text,
	       workload->cpus, units_count(workload->threads).text,
	       workload->is_compact ? "compact" : "verbose", median.seconds, median.cpu_seconds,
	       (double)median.peak_kib / 1024);
	return median;
}

int main(int argc, char **argv)
{
	bool is_met = true;

	setlinebuf(stdout);
	puts("| Scheduling events | CPUs | Threads | Form | s | CPU s | peak MiB |\n"
	     "|---|---|---|---|---|---|---|");
	/* With a row's number, only that row runs, and its trace is kept for a profiler. */
	for (size_t i = 0; i < ARRAY_SIZE(workloads); i++)
		if (argc < 2 || (size_t)atoi(argv[1]) == i + 1)
			is_met &= measure(&workloads[i]).seconds < TARGET_SECONDS ||
				  workloads[i].events != TARGET_EVENTS;
	if (argc < 2)
		unlink(TRACE);
	printf("\n10 million events in under 2 s: %s\n", is_met ? "met" : "MISSED");
	return !is_met;
}
