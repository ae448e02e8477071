/*
 * `tracetap explain` on generated scheduling events: its time and peak memory. Run it from the top
 * of the checkout. Exits 1 if the target is missed.
 */
#include <err.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/units.h"
#include "tests/report/relay.h"

#define PROGRAM "build/tracetap"
#define TRACE "build/explain-bench.pftrace"
#define RUNS 3
#define MILLION UINT64_C(1000000)
#define TARGET_EVENTS (10 * MILLION)
#define TARGET_SECONDS 3.0
#define TARGET_MIB 300

static const struct schedule {
	const char *shape;
	uint64_t events;
	unsigned cpus, threads;
	void (*write)(struct simulation *sim);
	const char *option, *subject;
} schedules[] = {
	{ "random", MILLION, 8, 1000, sim_run, "--pid", "1000" },
	{ "random", TARGET_EVENTS, 8, 1000, sim_run, "--pid", "1000" },
	{ "random", 20 * MILLION, 8, 1000, sim_run, "--pid", "1000" },
	{ "random", TARGET_EVENTS, 128, 10000, sim_run, "--pid", "1000" },
	{ "ping-pong", TARGET_EVENTS, 1, 2, sim_relay, "--tid", "1000" },
	{ "chain", 2 * MILLION, 1, MILLION + 1, sim_relay, "--tid", "1001000" },
};

/* In a child, so that its memory is not inherited by the measured ones. */
static void generate(const struct schedule *schedule)
{
	int status;

	if (fork() == 0) {
		struct simulation sim = { fopen(TRACE, "we"),
					  1,
					  schedule->events,
					  schedule->cpus,
					  schedule->threads,
					  SIM_MOST_BUNDLED,
					  true };

		if (sim.out)
			schedule->write(&sim);
		_exit(!sim.out || ferror(sim.out) || fclose(sim.out) != 0);
	}
	if (wait(&status) < 0 || status != 0)
		errx(1, "could not write " TRACE);
}

static double run_once(const struct schedule *schedule, struct rusage *usage)
{
	uint64_t start = clock_ns(CLOCK_MONOTONIC);
	int status;

	if (fork() == 0) {
		dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDOUT_FILENO);
		execl(PROGRAM, PROGRAM, "explain", "--json", schedule->option, schedule->subject,
		      TRACE, NULL);
		_exit(127);
	}
	if (wait3(&status, 0, usage) < 0 || status != 0)
		errx(1, "could not run " PROGRAM);
	return (double)(clock_ns(CLOCK_MONOTONIC) - start) / 1e9;
}

static bool measure(const struct schedule *schedule)
{
	double times[RUNS];
	struct rusage usage;

	generate(schedule);
	for (size_t i = 0; i < RUNS; i++)
		times[i] = run_once(schedule, &usage);

	double median = MAX(MIN(times[0], times[1]), MIN(MAX(times[0], times[1]), times[2]));
	double mib = (double)usage.ru_maxrss / 1024;
	printf("| %s | %s | %u | %s | %.2f | %.2f | %.0f |\n", schedule->shape,
	       units_count(schedule->events).text, schedule->cpus,
	       units_count(schedule->threads).text, median,
	       (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
		       (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6,
	       mib);
	return schedule->events != TARGET_EVENTS || (median <= TARGET_SECONDS && mib <= TARGET_MIB);
}

int main(int argc, char **argv)
{
	bool is_met = true;

	setlinebuf(stdout);
	puts("| Wakings | Events | CPUs | Threads | s | CPU s | peak MiB |\n"
	     "|---|---|---|---|---|---|---|");
	/* With a row's number, only that row runs, and its trace is kept for a profiler. */
	for (size_t i = 0; i < ARRAY_SIZE(schedules); i++)
		if (argc < 2 || (size_t)atoi(argv[1]) == i + 1)
			is_met &= measure(&schedules[i]);
	if (argc < 2)
		unlink(TRACE);
	printf("\n10 million events in 3 s and 300 MiB: %s\n", is_met ? "met" : "MISSED");
	return !is_met;
}
