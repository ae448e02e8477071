/* Another program changes the recording's own instances, as `trace-cmd reset -a` does. */
#include <signal.h>
#include <unistd.h>

#include "tests/live/ftrace_support.h"

static const struct {
	const char *command, *told;
} changes[] = {
	{ "echo 0 >tracing_on", "switched off" },
	{ "echo 0 >events/enable", "disabled events in" },
	{ "echo 0 >events/raw_syscalls/sys_exit/enable", "disabled events in" },
	{ "echo 0 >tracing_cpumask", "changed the CPUs of" },
	{ "echo local >trace_clock", "changed the clock of" },
	{ "echo >trace", "emptied" },
	{ "echo 0 >tracing_on; echo 0 >events/enable; echo 0 >events/raw_syscalls/filter; "
	  "echo >set_event_pid; echo local >trace_clock; echo 4 >buffer_size_kb",
	  "switched off" },
};

static void change(const struct job *recording, const char *suffix, const char *command)
{
	recording_pause(recording);
	shell_ok("cd " TEST_TRACEFS "/instances/tracetap-%d-????????%s && { %s; }", recording->pid,
		 suffix, command);
	kill(recording->pid, SIGCONT);
}

/* A flush looks at the settings too, and spares the test a wait. */
static void flush(const struct job *recording)
{
	shell_ok("tracetap flush %d", recording->pid);
}

TEST_LOOP(recording_resumes_and_tells_of_the_gap, ARRAY_SIZE(changes))
{
	test_need_kernel();
	ftrace_pin_to_cpu(0);
	/* A timed look that the pause cuts in two would name only the later changes. */
	struct job recording =
		ftrace_record(FTRACE_CALLS "tids_to_trace: %d drain_period_ms: 60000", getpid());

	ftrace_make_calls(100);
	for (long i = 0; i <= sysconf(_SC_NPROCESSORS_CONF); i++)
		flush(&recording);
	change(&recording, "", changes[_i].command);
	flush(&recording);
	ftrace_make_calls(1000);

	const char *said = recording_stop(&recording);
	assert_contains(said,
			test_format("another program %s the kernel's buffer", changes[_i].told));
	assert_contains(said, "an unknown number lost");
	ck_assert_uint_eq(trace_count_events(trace_load(FTRACE_TRACE)), 2200);
	ck_assert_str_eq(trace_report(FTRACE_TRACE, ".trust.complete"), "false");
}

TEST_LOOP(the_drain_period_is_enough_to_notice, 2)
{
	test_need_kernel();
	struct job recording =
		ftrace_record(FTRACE_CALLS "drain_period_ms: 20 lazy: %s", _i ? "true" : "false");

	change(&recording, "", "echo 0 >tracing_on");
	test_wait_until(strcmp(ftrace_read_own(&recording, "tracing_on"), "1\n") == 0);
	assert_contains(recording_stop(&recording), "switched off");
}

TEST_LOOP(events_that_another_reader_takes_are_counted, 2)
{
	test_need_kernel();
	ftrace_pin_to_cpu(0);
	struct job recording = ftrace_record(FTRACE_CALLS "tids_to_trace: %d lazy: %s", getpid(),
					     _i ? "true" : "false");

	ftrace_make_calls(100);
	flush(&recording);
	recording_pause(&recording);
	ftrace_make_calls(300);
	/* It ends on an error, when the pipe is empty. */
	shell("dd iflag=nonblock bs=4k of=/dev/null <$(echo " TEST_TRACEFS
	      "/instances/tracetap-%d-*)/per_cpu/cpu0/trace_pipe_raw",
	      recording.pid);
	kill(recording.pid, SIGCONT);
	ftrace_make_calls(1000);

	const char *said = recording_stop(&recording);
	assert_contains(said, "600 events were taken from the kernel's buffer by another program");
	assert_contains(said, "2,200 events, 600 lost");
	ck_assert_str_eq(trace_report(FTRACE_TRACE, ".trust.complete"), "false");
}

/* No test can make the kernel drop them, so its counters are replaced. */
TEST(events_that_the_kernel_never_hands_over_are_counted)
{
	test_need_kernel();
	ftrace_pin_to_cpu(0);
	struct job recording = ftrace_record(FTRACE_CALLS "tids_to_trace: %d", getpid());

	ftrace_make_calls(100);
	test_write_file("stats", "entries: 25\noverrun: 0\nread events: 200\n");
	shell_ok("mount --bind stats " TEST_TRACEFS "/instances/tracetap-%d-*/per_cpu/cpu0/stats",
		 recording.pid);

	const char *said = recording_stop(&recording);
	assert_contains(said, "25 events were counted by the kernel but never handed over");
	assert_contains(said, "200 events, 25 lost");
	ck_assert_str_eq(ftrace_instances_of(recording.pid), "");
}

TEST(events_that_are_added_make_no_gap)
{
	test_need_kernel();
	struct job recording = ftrace_record(FTRACE_CALLS "tids_to_trace: %d", getpid());

	change(&recording, "", "echo 1 >events/oom/mark_victim/enable");
	assert_lacks(recording_stop(&recording), "another program");
}

TEST(a_trigger_is_set_again)
{
	test_need_kernel();
	struct job recording = recording_start("-o " FTRACE_TRACE " oom/mark_victim --trigger-on "
					       "'signal_generate:sig == %d && pid == %d'",
					       SIGURG, getpid());

	change(&recording, "-trigger", "echo 0 >events/enable; echo 0 >events/signal/filter");
	flush(&recording);
	kill(getpid(), SIGURG);
	test_wait_until(access(FTRACE_TRACE ".0", F_OK) == 0);
	assert_contains(recording_stop(&recording), "triggers are missing");
}

TEST(markers_are_copied_again)
{
	test_need_kernel();
	if (!ftrace_can_copy_markers())
		test_skip("this kernel has no copy_trace_marker");
	struct job recording = ftrace_record("ftrace_events: 'print'");

	change(&recording, "-markers", "echo 0 >options/copy_trace_marker");
	flush(&recording);
	ftrace_write_markers("again", 3);
	assert_contains(recording_stop(&recording), "markers are missing");
	ck_assert_uint_eq(ftrace_count_markers(trace_load(FTRACE_TRACE), "again"), 3);
}

TEST(no_descriptor_of_tracefs_reaches_the_command)
{
	test_need_kernel();
	shell_ok("umount -l " TEST_TRACEFS);
	ck_assert_str_eq(
		shell_ok(
			"tracetap -q --lazy --trigger-on oom/mark_victim -o t -- ls /proc/self/fd"),
		shell_ok("ls /proc/self/fd"));
}
