/* Under load nothing is lost, and under overload every loss is counted. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/units.h"
#include "tests/live/ftrace_support.h"

#define SCHED "'sched/sched_switch', 'sched/sched_waking'"
#define SYSCALLS "'raw_syscalls/*'"
#define SCHED_LOAD "taskset -c 0 perf bench sched pipe -l 40000"
#define SYSCALL_LOAD "dd if=/dev/zero of=/dev/null bs=1 count=150000"

/* The first two fill the kernel's default buffer three times or more. */
static const struct {
	const char *events, *command;
	long least_events;
	bool stalls;
} loads[] = {
	{ SCHED, SCHED_LOAD, 80000 },
	{ SYSCALLS, SYSCALL_LOAD, 600000 },
	{ SCHED ", " SYSCALLS, "hackbench -g 4 -l 50", 320000 },
	{ SCHED, SCHED_LOAD, 80000, true },
	{ SYSCALLS, SYSCALL_LOAD, 600000, true },
};

static long events_in_summary(const char *said)
{
	const char *end = strstr(said, " events, 0 lost");
	long count = 0;

	ck_assert_msg(end, "%s", said);
	for (const char *at = (char *)memrchr(said, ' ', end - said) + 1; at < end; at++)
		if (*at != ',')
			count = count * 10 + (*at - '0');
	return count;
}

TEST_LOOP(default_settings_lose_nothing, ARRAY_SIZE(loads))
{
	/* The reader of a stalled pipe sleeps through the whole load, and two seconds at least. */
	const char *output = loads[_i].stalls ? "- | { sleep 2; until test -e done; do sleep 0.1; "
						"done; cat >" FTRACE_TRACE "; }"
					      : FTRACE_TRACE;

	test_need_kernel();
	test_need_program("perf");
	test_need_program("hackbench");
	test_run_alone();
	test_write_file(
		"config.pbtxt",
		test_format("buffers { size_kb: 262144 } write_into_file: true "
			    "file_write_period_ms: 250 %s data_sources { config { name: "
			    "'linux.process_stats' } }",
			    ftrace_config(test_format("ftrace_events: [%s]", loads[_i].events))));
	test_write_file("load", test_format("%s >/dev/null 2>&1; touch done", loads[_i].command));
	/* A build with sanitizers is too slow to stand for the product here. */
	test_write_file("record", test_format("exec %s -c config.pbtxt -o \"$1\" -- sh load",
					      test_source_path("build/tracetap")));
	struct outcome outcome = shell("sh record %s", output);

	ck_assert_int_ge(events_in_summary(outcome.err), loads[_i].least_events);
	ck_assert_int_ge(atol(shell_ok("wc -c <" FTRACE_TRACE)), 4 * loads[_i].least_events);
}

TEST_LOOP(kept_plus_lost_equals_what_happened, 3)
{
	static const char *const cases[][3] = {
		{ "size_kb: 65536", "", "events were lost in the kernel" },
		{ "size_kb: 65536", "tracefs_options { name: 'overwrite' state: STATE_DISABLED }",
		  "events were lost in the kernel" },
		{ "size_kb: 64 fill_policy: DISCARD", "", "kernel events did not fit" },
	};
	const int rounds = 4;
	const int calls = 5000;
	uint64_t overrun = 0;
	uint64_t dropped = 0;

	test_need_kernel();
	struct job recording = recording_start_config(test_format(
		"buffers { %s } %s", cases[_i][0],
		ftrace_config(test_format(FTRACE_CALLS "buffer_size_kb: 64 tids_to_trace: %d %s",
					  getpid(), cases[_i][1]))));
	for (int round = 0; round < rounds; round++) {
		recording_pause(&recording);
		ftrace_make_calls(calls);
		kill(recording.pid, SIGCONT);
		shell_ok("tracetap flush %d", recording.pid);
	}
	const char *said = recording_stop(&recording);

	const struct trace_file *trace = trace_load(FTRACE_TRACE);
	const FtraceStats *stats = ftrace_find_stats(trace, FTRACE_STATS__PHASE__END_OF_TRACE);
	for (size_t i = 0; i < stats->n_cpu_stats; i++) {
		overrun += stats->cpu_stats[i]->overrun;
		dropped += stats->cpu_stats[i]->dropped_events;
	}
	ck_assert_uint_eq(trace_count_events(trace) + overrun + dropped, 2 * rounds * calls);
	assert_contains(
		said, test_format("%s %s", units_count(_i ? dropped : overrun).text, cases[_i][2]));
}

static bool has_read_events(const struct job *recording)
{
	const char *stats = ftrace_read_own(recording, "per_cpu/*/stats");

	for (const char *at = stats; (at = strstr(at, "read events: ")); at++)
		if (atoi(at + strlen("read events: ")))
			return true;
	return false;
}

TEST(a_filling_buffer_is_drained_before_the_timer)
{
	test_need_kernel();
	struct job recording =
		ftrace_record(FTRACE_CALLS "buffer_size_kb: 256 drain_period_ms: 60000 "
					   "drain_buffer_percent: 20 tids_to_trace: %d",
			      getpid());

	ftrace_pin_to_cpu(0);
	ftrace_make_calls(1500);
	test_wait_until(has_read_events(&recording));
	recording_stop(&recording);
	ck_assert_uint_eq(ftrace_count_calls(trace_load(FTRACE_TRACE), 0, -1), 3000);
}

TEST(a_flush_ends_although_events_keep_coming)
{
	test_need_kernel();
	struct job load = job_start("dd if=/dev/zero of=/dev/null bs=1");
	struct job recording = recording_start_config(test_format(
		"buffers { size_kb: 256 } %s",
		ftrace_config(test_format("ftrace_events: 'raw_syscalls/*' tids_to_trace: %d",
					  load.pid))));

	test_wait_until(has_read_events(&recording));
	shell_ok("tracetap flush %d", recording.pid);
	const char *said = recording_stop(&recording);
	kill(load.pid, SIGKILL);
	job_wait(&load);
	ck_assert_msg(ftrace_count_calls(trace_load(FTRACE_TRACE), -1, -1) > 0, "%s", said);
}
