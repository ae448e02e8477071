/* --lazy: events wait in the kernel, and every file is as good as if they had not. */
#include <sched.h>
#include <signal.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "tests/live/ftrace_support.h"

#define SNAPSHOT "snapshot.pftrace"

static struct job record_own_calls(const char *buffer, const char *fields)
{
	return recording_start_config(test_format(
		"buffers { %s } %s", buffer,
		ftrace_config(test_format(FTRACE_CALLS "lazy: true tids_to_trace: %d %s", getpid(),
					  fields))));
}

static void take_snapshot(const struct job *recording)
{
	shell_ok("tracetap snapshot -o " SNAPSHOT " --pid %d", recording->pid);
}

static uint64_t counted(const char *path, const char *kind)
{
	return strtoull(trace_report(path, ".trust.events_%s // 0", kind), NULL, 10);
}

static uint64_t calls_in(const char *path)
{
	return ftrace_count_calls(trace_load(path), -1, getpid());
}

static uint64_t read_by(const struct job *recording)
{
	uint64_t count = 0;

	for (const char *at = ftrace_read_own(recording, "per_cpu/cpu*/stats");
	     (at = strstr(at, "read events: ")); at++)
		count += strtoull(at + strlen("read events: "), NULL, 10);
	return count;
}

TEST(nothing_is_read_until_a_snapshot_and_the_next_file_has_its_history)
{
	test_need_kernel();
	struct job recording = recording_start_config(test_format(
		"flush_period_ms: 10 %s",
		ftrace_config(test_format(FTRACE_CALLS
					  "lazy: true drain_period_ms: 10 tids_to_trace: %d",
					  getpid()))));

	ftrace_make_calls(5000);
	usleep(100 * 1000);
	ck_assert_uint_eq(read_by(&recording), 0);
	take_snapshot(&recording);
	ck_assert_uint_eq(calls_in(SNAPSHOT), 10000);
	ftrace_make_calls(100);
	take_snapshot(&recording);
	ck_assert_uint_eq(calls_in(SNAPSHOT), 10200);
	ftrace_make_calls(1);
	assert_contains(recording_stop(&recording), " 0 lost");
	ck_assert_uint_eq(calls_in(FTRACE_TRACE), 10202);
	trace_assert_imports_cleanly(FTRACE_TRACE);
}

static void assert_adds_up(const char *path, uint64_t produced)
{
	ck_assert_uint_eq(counted(path, "lost"), 0);
	ck_assert_uint_eq(calls_in(path) + counted(path, "overwritten"), produced);
	ck_assert_uint_gt(calls_in(path), 0);
	const struct trace_file *trace = trace_load(path);
	TRACE_FOR_EACH(packet, trace)
		ck_assert(!packet->ftrace_events || !packet->ftrace_events->lost_events);
}

/* The kernel's ring wraps or not, between snapshots or not, and so does the recording's own. */
TEST_LOOP(kept_and_overwritten_events_are_all_that_happened, 4)
{
	uint64_t random = _i + 1;
	uint64_t produced = 0;
	cpu_set_t allowed;

	test_need_kernel();
	sched_getaffinity(0, sizeof(allowed), &allowed);
	struct job recording = record_own_calls(_i % 2 ? "size_kb: 128" : "size_kb: 1024",
						_i / 2 ? "buffer_size_kb: 400" : "");
	for (int round = 0; round < 4; round++) {
		for (int burst = 0; burst < 3; burst++) {
			int calls = 1 + (int)(test_random(&random) % (round % 2 ? 200 : 8000));
			int cpu = (int)(test_random(&random) % get_nprocs());

			if (CPU_ISSET(cpu, &allowed))
				ftrace_pin_to_cpu(cpu);
			ftrace_make_calls(calls);
			produced += 2 * (uint64_t)calls;
		}
		take_snapshot(&recording);
		assert_adds_up(SNAPSHOT, produced);
	}
	recording_stop(&recording);
	assert_adds_up(FTRACE_TRACE, produced);
	ck_assert_uint_gt(counted(FTRACE_TRACE, "overwritten"), 0);
	trace_assert_imports_cleanly(FTRACE_TRACE);
}

TEST(a_ring_that_has_wrapped_starts_where_it_is_whole_and_says_what_it_covers)
{
	test_need_kernel();
	ftrace_pin_to_cpu(0);
	struct job recording = record_own_calls("size_kb: 1024", "buffer_size_kb: 64");

	ftrace_make_calls(10);
	take_snapshot(&recording);
	usleep(300 * 1000);
	ftrace_make_calls(5000);
	ck_assert_str_eq(
		shell_ok("tracetap list --json | jq '.[0] | .elapsed_ns - .covered_ns > 3e8'"),
		"true\n");
	recording_stop(&recording);
	assert_adds_up(FTRACE_TRACE, 10020);
	/* The first ten were read, but a gap follows them. A 32-bit kernel fits more. */
	ck_assert_uint_lt(calls_in(FTRACE_TRACE), 64 * KIB / (sizeof(long) == 8 ? 40 : 26));
}

TEST(a_discard_buffer_keeps_the_first_events_and_counts_the_rest)
{
	test_need_kernel();
	struct job recording = record_own_calls("size_kb: 256 fill_policy: DISCARD", "");

	ftrace_make_calls(20000);
	assert_contains(recording_stop(&recording), "leave out lazy");
	ck_assert_uint_eq(counted(FTRACE_TRACE, "overwritten"), 0);
	ck_assert_uint_eq(calls_in(FTRACE_TRACE) + counted(FTRACE_TRACE, "lost") +
				  counted(FTRACE_TRACE, "refused"),
			  40000);
}

TEST(a_stream_is_not_lazy_and_says_so)
{
	test_need_kernel();
	struct outcome outcome = shell("tracetap --lazy --strict -s 10mb -t 1ms -o t sched_switch");

	ck_assert_int_eq(outcome.status, 0);
	assert_contains(outcome.err, "lazy has no effect");
}

static const char *command_of(const struct trace_file *trace, int pid)
{
	const ProcessTree__Process *process = trace_find_process(trace, pid);

	ck_assert_msg(process && process->n_cmdline, "%d has no name", pid);
	return process->cmdline[0];
}

TEST(processes_that_are_long_gone_have_their_names)
{
	test_need_kernel();
	struct job elder = job_start("sleep 600");
	test_wait_until(
		!strcmp(test_read_file(test_format("/proc/%d/comm", elder.pid), NULL), "sleep\n"));
	struct job recording =
		recording_start("--lazy -t 0 -o " FTRACE_TRACE " sched_process_exit");

	kill(elder.pid, SIGTERM);
	job_wait(&elder);
	const char *pids = shell_ok("for i in $(seq 50); do /bin/true & echo $!; wait; done");
	/* This has their ends learnt before any event mentions them. */
	usleep(300 * 1000);
	for (int round = 0; round < 2; round++) {
		take_snapshot(&recording);
		const struct trace_file *trace = trace_load(SNAPSHOT);

		ck_assert_str_eq(command_of(trace, elder.pid), "sleep");
		for (char *at = (char *)pids; *at; at++)
			ck_assert_str_eq(command_of(trace, (int)strtol(at, &at, 10)), "/bin/true");
	}
	recording_stop(&recording);
}

TEST_LOOP(a_trigger_fires_while_the_rest_waits, 2)
{
	const char *request =
		_i ? test_format("ftrace/print:buf ~ \"I|%d|ftrace-test spike*\"", getpid())
		   : test_format("signal/signal_generate:sig == %d && pid == %d", SIGURG, getpid());

	test_need_kernel();
	if (!ftrace_can_copy_markers())
		test_run_alone();
	struct job recording = recording_start("--lazy -o " FTRACE_TRACE
					       " --trigger-on '%s' ftrace/print sched_process_exit",
					       request);

	/* The trigger shares the instance that names processes. */
	assert_lacks(ftrace_instances_of(recording.pid), "-trigger");
	ftrace_write_markers("calm", 100);
	kill(getpid(), SIGURG);
	ftrace_write_markers("spike", 1);
	test_wait_until(access(FTRACE_TRACE ".0", F_OK) == 0);
	recording_stop(&recording);
	ck_assert_uint_eq(ftrace_count_markers(trace_load(FTRACE_TRACE ".0"), "calm"), 100);
}
