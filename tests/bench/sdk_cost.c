/*
 * What libtracetap's macros cost the thread that runs them, beside a write to trace_marker.
 * Run as root, with tracetap on PATH and tracefs mounted. Exits with 1 if an enabled event costs
 * more than a twelfth of the write, or if the recorder reports a loss.
 */
#define ATRACE_TAG ATRACE_TAG_GRAPHICS
#include <tracetap/atrace.h>
#include <tracetap/track_event.h>

#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/macros.h"

#define ROUNDS 41
#define PAIRS 50000
#define TARGET_RATIO 12

TRACETAP_CATEGORY(bench, "bench");

static int marker_fd;

static void atrace_pair(void)
{
	ATRACE_BEGIN("draw_frame");
	ATRACE_END();
}

static void slice_pair(void)
{
	TRACETAP_BEGIN(bench, "draw_frame");
	TRACETAP_END(bench);
}

static void counter_pair(void)
{
	static const struct tracetap_track depth = { .name = "queue_depth" };

	TRACETAP_COUNTER(bench, &depth, 1);
	TRACETAP_COUNTER(bench, &depth, 0);
}

static void options_pair(void)
{
	TRACETAP_BEGIN(bench, "draw_frame", tracetap_flow(1));
	TRACETAP_END(bench, tracetap_int("layers", 3));
}

static void clock_pair(void)
{
	clock_boot_ns();
	clock_boot_ns();
}

static void marker_pair(void)
{
	static const char begin[] = "B|1234|draw_frame";
	static const char end[] = "E|1234";

	if (write(marker_fd, begin, sizeof(begin) - 1) < 0 ||
	    write(marker_fd, end, sizeof(end) - 1) < 0)
		err(2, "write to trace_marker");
}

static int by_value(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

/* The thread's CPU time for one event. Inlined, to leave out the cost of a call. */
static inline __attribute__((always_inline)) double time_of(void (*pair)(void), int pairs)
{
	uint64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	for (int i = 0; i < pairs; i++)
		pair();
	return (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - start) / (2 * pairs);
}

static double median(double *values)
{
	qsort(values, ROUNDS, sizeof(values[0]), by_value);
	return values[ROUNDS / 2];
}

/* Markers and events take turns, so that both see the machine at the same speed. */
static inline __attribute__((always_inline)) double measure(const char *label, void (*pair)(void))
{
	double events[ROUNDS];
	double markers[ROUNDS];

	for (int round = 0; round < ROUNDS; round++) {
		markers[round] = time_of(marker_pair, PAIRS / 20);
		events[round] = time_of(pair, PAIRS);
	}

	double ratio = median(markers) / median(events);
	printf("%-32s %6.1f ns, 1/%.1f of a trace_marker write of %.0f ns\n", label, median(events),
	       ratio, median(markers));
	return ratio;
}

/* An instance of its own keeps the markers out of other people's traces. */
static char instance[64];

static void remove_instance(void)
{
	close(marker_fd);
	rmdir(instance);
}

static void open_marker(void)
{
	char path[96];

	snprintf(instance, sizeof(instance), "/sys/kernel/tracing/instances/sdk_cost.%d", getpid());
	snprintf(path, sizeof(path), "%s/trace_marker", instance);
	if (mkdir(instance, 0700) < 0 || (marker_fd = open(path, O_WRONLY | O_CLOEXEC)) < 0)
		err(2, "%s", instance);
	atexit(remove_instance);
}

static pid_t start_recorder(void)
{
	AUTO_FILE FILE *config = fopen("config", "we");

	if (!config)
		err(2, "config");
	fputs("buffers { size_kb: 32768 } data_sources { config { name: \"track_event\" } }",
	      config);
	fflush(config);

	uint64_t launched = clock_boot_ns();
	pid_t pid = fork();
	if (pid == 0) {
		execlp("tracetap", "tracetap", "--strict", "--txt", "-c", "config", "-o", "trace",
		       NULL);
		warn("tracetap");
		_exit(127);
	}
	while (!TRACETAP_ENABLED(bench)) {
		if (waitpid(pid, NULL, WNOHANG) != 0)
			errx(2, "tracetap did not start");
		usleep(1000);
	}
	printf("the macros came on %.0f ms after the recorder was launched\n",
	       (double)(clock_boot_ns() - launched) / NS_PER_MS);
	return pid;
}

int main(void)
{
	char directory[] = "/tmp/sdk_cost.XXXXXX";
	int status = -1;

	open_marker();
	if (!mkdtemp(directory) || chdir(directory) < 0)
		err(2, "%s", directory);
	setenv("PERFETTO_PRODUCER_SOCK_NAME", "socket", 1);
	tracetap_init();
	measure("clock read", clock_pair);
	measure("disabled ATRACE_BEGIN/END", atrace_pair);
	measure("disabled TRACETAP_BEGIN/END", slice_pair);

	pid_t recorder = start_recorder();
	double atrace = measure("enabled ATRACE_BEGIN/END", atrace_pair);
	double slice = measure("enabled TRACETAP_BEGIN/END", slice_pair);
	double counter = measure("enabled TRACETAP_COUNTER", counter_pair);
	double options = measure("enabled, with a flow or an int", options_pair);
	double ratio = MIN(MIN(atrace, slice), MIN(counter, options));

	printf("the dearest event is 1/%.1f of the write; the target is 1/%d\n", ratio,
	       TARGET_RATIO);
	fflush(stdout);
	kill(recorder, SIGTERM);
	waitpid(recorder, &status, 0);
	unlink("config");
	unlink("trace");
	rmdir(directory);
	return ratio >= TARGET_RATIO && status == 0 ? 0 : 1;
}
