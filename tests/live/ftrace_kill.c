/* What a recording leaves when it is killed, and what the next one makes of it. */
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "tests/live/ftrace_support.h"

#define KILLS 100
#define KILLS_PER_TEST 10
#define WRITE_PERIOD_MS 100
#define BOTH FTRACE_CALLS "ftrace_events: 'print' buffer_size_kb: 128"

static void kill_recording(struct job *job)
{
	kill(job->pid, SIGKILL);
	ck_assert_int_eq(job_wait(job).status, 128 + SIGKILL);
}

static void assert_tracing_stopped(pid_t pid)
{
	/* Another run may be removing them meanwhile. */
	ck_assert_str_eq(shell("for i in " TEST_TRACEFS "/instances/tracetap-%d-*; do "
			       "grep -q 1 $i/tracing_on && cat $i/set_event; done",
			       pid)
				 .out,
			 "");
}

static void assert_cleared_by_next_run(pid_t pid)
{
	ck_assert_int_eq(ftrace_try("", FTRACE_CALLS).status, 0);
	/* A recording beside this test may have got there first, and still be at it. */
	test_wait_until(!ftrace_instances_of(pid)[0]);
}

/* A kill may cut the write that is under way, so the file may end within a packet. */
static const struct trace_file *load_whole_packets(const char *path)
{
	size_t size;
	const char *bytes = test_read_file(path, &size);
	size_t whole = 0;

	while (whole < size) {
		size_t at = whole + 1;
		size_t length = 0;

		ck_assert_int_eq(bytes[whole], 0x0a);
		for (int shift = 0, more = 1; more; shift += 7, at++) {
			length |= (size_t)(bytes[MIN(at, size)] & 0x7f) << shift;
			more = bytes[MIN(at, size)] & 0x80;
		}
		if (at + length > size)
			break;
		whole = at + length;
	}
	return trace_parse(span_of(bytes, whole));
}

static uint64_t calls_streamed(void)
{
	return ftrace_count_calls(load_whole_packets(FTRACE_TRACE), -1, getpid());
}

/* Nothing asks for a flush, so the calls come by the write period alone. */
static struct job stream_some_calls(void)
{
	struct job job = recording_start("-c config.pbtxt -o " FTRACE_TRACE);

	ftrace_make_calls(100);
	test_wait_until(calls_streamed() == 200);
	ftrace_make_calls(100);
	return job;
}

TEST_LOOP(a_kill_at_any_moment_stops_tracing_and_spares_the_rest, KILLS / KILLS_PER_TEST)
{
	uint64_t seed = _i;
	pid_t pids[KILLS_PER_TEST];
	/* Under emulation each instance takes seconds, so a guest gets one kill of each kind. */
	int kills = getenv("TEST_IN_GUEST") ? 4 : KILLS_PER_TEST;

	test_need_kernel();
	const char *before = ftrace_settings(".");
	/* Only our own calls, as other tests make them by the million. */
	test_write_file("live.pbtxt",
			test_format("buffers { size_kb: 4096 } %s",
				    ftrace_config(test_format(FTRACE_CALLS "tids_to_trace: %d",
							      getpid()))));
	struct job live = recording_start("-c live.pbtxt -o live.pftrace");
	uint64_t launched_ns = clock_boot_ns();
	struct job measured = recording_start_config(
		test_format("write_into_file: true file_write_period_ms: %d %s", WRITE_PERIOD_MS,
			    ftrace_config(test_format(
				    BOTH " drain_period_ms: 60000 tids_to_trace: %d", getpid()))));
	uint64_t start_us = (clock_boot_ns() - launched_ns) / NS_PER_US;
	recording_stop(&measured);

	for (int i = 0; i < kills; i++) {
		/* Half die while they start, and half while they record or stop. */
		struct job job = i % 2 ? stream_some_calls()
				       : job_start("tracetap -c config.pbtxt -o early.pftrace");

		pids[i] = job.pid;
		if (i % 4 == 3)
			kill(job.pid, SIGTERM);
		usleep(test_random(&seed) % (i % 4 == 1 ? 2 * WRITE_PERIOD_MS * 1000 : start_us));
		kill(job.pid, SIGKILL);
		job_wait(&job);
		assert_tracing_stopped(pids[i]);
		ftrace_write_markers("after a kill", 1);
		if (i % 2)
			ck_assert_uint_ge(calls_streamed(), 200);
	}
	assert_cleared_by_next_run(pids[kills - 1]);
	for (int i = 0; i < kills; i++)
		ck_assert_str_eq(ftrace_instances_of(pids[i]), "");
	ck_assert_str_eq(ftrace_settings("."), before);
	recording_stop(&live);
	ck_assert_uint_eq(ftrace_count_calls(trace_load("live.pftrace"), -1, getpid()),
			  kills / 2 * 400);
	trace_assert_imports_cleanly(FTRACE_TRACE);
}

TEST(a_live_recording_survives_a_kill_and_a_clearing_from_other_namespaces)
{
	test_need_kernel();
	test_need_program("unshare");
	struct job live = ftrace_record(BOTH);
	struct job victim = recording_start("-c config.pbtxt -o killed.pftrace");
	pid_t victim_pid = victim.pid;

	ftrace_write_markers("kept", 10);
	kill_recording(&victim);
	ftrace_write_markers("kept", 10);
	shell_ok("TRACETAP_RUNTIME_DIR=$PWD/elsewhere unshare --pid --fork --mount-proc sh -c '"
		 "umount " TEST_TRACEFS "; tracetap -c config.pbtxt -o other.pftrace -- true'");
	test_wait_until(!ftrace_instances_of(victim_pid)[0]);
	ftrace_write_markers("kept", 10);
	ftrace_make_calls(10);
	recording_stop(&live);

	const struct trace_file *trace = trace_load(FTRACE_TRACE);
	ck_assert_uint_eq(ftrace_count_markers(trace, "kept"), 30);
	ck_assert_uint_eq(ftrace_count_calls(trace, -1, getpid()), 20);
}

TEST(a_named_instance_is_stopped_by_a_kill_and_put_back_by_the_next_run)
{
	test_need_kernel();
	const char *name = ftrace_make_instance();
	const char *dir = test_format("instances/%s", name);
	const char *before = ftrace_settings(dir);
	struct job victim = ftrace_record(FTRACE_CALLS "instance_name: '%s'", name);
	pid_t pid = victim.pid;

	kill_recording(&victim);
	assert_contains(ftrace_settings(dir), "tracing_on:0");
	assert_cleared_by_next_run(pid);
	ck_assert_str_eq(ftrace_settings(dir), before);
}

TEST(an_instance_that_only_looks_like_ours_stays)
{
	test_need_kernel();
	const char *path = test_format(TEST_TRACEFS "/instances/tracetap-%d-mine", getpid());

	ck_assert_int_eq(mkdir(path, 0700), 0);
	int status = ftrace_try("", FTRACE_CALLS).status;
	ck_assert_int_eq(rmdir(path), 0);
	ck_assert_int_eq(status, 0);
}

TEST(kprobes_and_the_function_graph_are_cleared_after_a_kill)
{
	test_need_guest();
	const char *before = ftrace_settings(".");
	struct job victim =
		ftrace_record("kprobe_events { probe: 'vfs_mkdir' } atrace_categories: 'memory' "
			      "enable_function_graph: true function_filters: 'vfs_mkdir'");
	pid_t pid = victim.pid;

	kill_recording(&victim);
	assert_contains(ftrace_settings("."), "tracing_on:0");
	assert_contains(ftrace_settings("."), "p:tracetap/");
	assert_cleared_by_next_run(pid);
	ck_assert_str_eq(ftrace_settings("."), before);
}
