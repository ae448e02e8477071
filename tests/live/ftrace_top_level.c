/* The top-level buffer, which markers need and which other tracers use and leave in any state. */
#include <signal.h>
#include <unistd.h>

#include "tests/live/ftrace_support.h"

#define TOP "cd " TEST_TRACEFS " && "
#define MARKERS "ftrace_events: 'print' "
#define TIDY_UP                                                                                 \
	TOP "echo nop >current_tracer; echo 0 >events/enable; echo local >trace_clock; echo 1 " \
	    ">tracing_on; echo %x >tracing_cpumask; echo >trace"

static void begin(bool needs_borrowing)
{
	test_need_guest();
	test_run_alone();
	if (needs_borrowing && ftrace_can_copy_markers())
		test_skip("this kernel has copy_trace_marker");
	shell_ok(TIDY_UP, (1 << sysconf(_SC_NPROCESSORS_CONF)) - 1);
}

static void end(void)
{
	shell_ok(TIDY_UP, (1 << sysconf(_SC_NPROCESSORS_CONF)) - 1);
}

static bool top_is(const char *file, const char *part)
{
	return strstr(test_read_file(test_format(TEST_TRACEFS "/%s", file), NULL), part);
}

static uint64_t markers_in_trace(const char *name)
{
	return ftrace_count_markers(trace_load(FTRACE_TRACE), name);
}

TEST_LOOP(a_stale_setting_is_set_aside_or_warned_of, 2)
{
	const char *file = _i ? "tracing_cpumask" : "tracing_on";

	begin(false);
	ftrace_pin_to_cpu(0);
	shell_ok(TOP "echo %s >%s", _i ? "2" : "0", file);
	const char *before = ftrace_settings(".");
	struct job recording = ftrace_record(MARKERS);
	int status = shell("echo 'I|%d|ftrace-test stale' >" TEST_TRACEFS "/trace_marker", getpid())
			     .status;
	const char *said = recording_stop(&recording);
	const char *after = ftrace_settings(".");

	end();
	ck_assert_str_eq(after, before);
	ck_assert_uint_eq(markers_in_trace("stale"), 1);
	if (status)
		assert_contains(said, file);
}

TEST(leftover_markers_do_not_lock_out_the_next_run)
{
	begin(true);
	shell_ok(TOP "echo boot >trace_clock; echo 0 >tracing_on");
	struct job writer = job_start("sh -c 'while :; do echo chatter >" TEST_TRACEFS
				      "/trace_marker; done' 2>/dev/null");

	for (int run = 0; run < 3; run++) {
		struct job recording = ftrace_record(MARKERS);

		ftrace_write_markers("run", 1);
		assert_lacks(recording_stop(&recording), "not recorded");
		ck_assert_uint_eq(markers_in_trace("run"), 1);
	}
	kill(writer.pid, SIGTERM);
	job_wait(&writer);
	end();
}

TEST(recording_goes_on_after_a_breaktrace)
{
	begin(true);
	struct job recording = ftrace_record(MARKERS);

	shell_ok(TOP "echo 0 >tracing_on");
	test_wait_until(top_is("tracing_on", "1"));
	ftrace_write_markers("after", 2);
	assert_contains(recording_stop(&recording), "switched off");
	ck_assert_uint_eq(markers_in_trace("after"), 2);
}

TEST(recording_goes_on_after_a_reset_of_all_instances)
{
	begin(false);
	test_need_program("trace-cmd");
	struct job recording = ftrace_record(MARKERS FTRACE_CALLS "tids_to_trace: %d", getpid());

	recording_pause(&recording);
	shell_ok("trace-cmd reset -a; echo 1 >" TEST_TRACEFS "/tracing_on");
	kill(recording.pid, SIGCONT);
	shell_ok("tracetap flush %d", recording.pid);
	ftrace_make_calls(50);
	ftrace_write_markers("reset", 2);
	assert_contains(recording_stop(&recording), "another program");
	ck_assert_uint_eq(ftrace_count_calls(trace_load(FTRACE_TRACE), -1, -1), 100);
	ck_assert_uint_eq(markers_in_trace("reset"), 2);
}

TEST_LOOP(a_later_tracer_keeps_its_events_and_markers_return_after_it, 2)
{
	begin(true);
	struct job recording = ftrace_record(MARKERS "lazy: %s", _i ? "true" : "false");

	shell_ok(TOP "echo 'pid == %d' >events/signal/signal_generate/filter; "
		     "echo 1 >events/signal/signal_generate/enable",
		 getpid());
	for (int i = 0; i < 5; i++)
		kill(getpid(), SIGURG);
	shell_ok("tracetap flush %d", recording.pid);
	ck_assert_str_eq(shell_ok(TOP "grep -c 'sig=%d' trace", SIGURG), "5\n");
	shell_ok(TOP "echo 0 >events/signal/filter");
	end();
	test_wait_until(top_is("trace_clock", "[boot]") &&
			shell("tracetap flush %d", recording.pid).status == 0);
	ftrace_write_markers("back", 2);

	const char *said = recording_stop(&recording);
	assert_contains(said, "left that to another tracer");
	assert_contains(said, "markers are recorded from");
	ck_assert_uint_eq(markers_in_trace("back"), 2);
}

TEST(the_tracer_can_be_changed_beside_a_recording)
{
	begin(true);
	struct job recording = ftrace_record(MARKERS);

	shell_ok(TOP "echo vfs_mkdir >set_ftrace_filter");
	/* A read of markers holds the buffer for a moment. */
	test_wait_until(shell(TOP "echo function >current_tracer").status == 0);
	const char *said = recording_stop(&recording);
	bool is_kept = top_is("current_tracer", "function");
	end();
	shell_ok(TOP "echo >set_ftrace_filter");
	ck_assert(is_kept);
	assert_contains(said, "left that to another tracer");
}

TEST(the_hourly_sample_is_quiet_beside_the_flight_recorder)
{
	begin(false);
	struct job flight = recording_start("-c %s -o flight.pftrace",
					    test_source_path("configs/flight-recorder.pbtxt"));
	struct outcome sample =
		shell("tracetap -q --strict --name sample -t 100ms -o sample.pftrace");

	ftrace_write_markers("flight", 1);
	assert_lacks(recording_stop(&flight), "warning");
	ck_assert_str_eq(sample.err, "");
	ck_assert_int_eq(sample.status, 0);
	ck_assert_uint_eq(ftrace_count_markers(trace_load("flight.pftrace"), "flight"), 1);
}

TEST_LOOP(a_kprobe_on_a_missing_function_names_the_cause, 3)
{
	static const char *const types[] = { "KPROBE", "KRETPROBE", "BOTH" };

	test_need_guest();
	assert_contains(
		ftrace_try("", test_format(FTRACE_CALLS "kprobe_events { probe: 'vfs_read_renamed' "
							"type: KPROBE_TYPE_%s }",
					   types[_i]))
			.err,
		"cannot probe vfs_read_renamed: this kernel has no such function");
}

TEST(a_return_probe_works_and_goes_where_the_kernel_takes_no_number_of_calls)
{
	test_need_guest();
	test_write_file(
		"probe.pbtxt",
		test_format("buffers { size_kb: 1024 } %s",
			    ftrace_config("kprobe_events { probe: 'security_inode_rmdir' type: "
					  "KPROBE_TYPE_KRETPROBE }")));
	shell_ok("HIDDEN_FILES=README older_kernel_tracetap --strict -c probe.pbtxt -o t -- "
		 "sh -c 'mkdir made; rmdir made' 2>&1");
	ck_assert_uint_ge(trace_count_events(trace_load("t")), 1);
	ck_assert_str_eq(shell_ok(TOP "cat kprobe_events"), "");
}

TEST(the_function_option_records_a_function_and_what_it_calls)
{
	begin(false);
	/* Under emulation, patching every function of the kernel takes minutes. */
	test_write_file(
		"few.pbtxt",
		test_format(
			"buffers { size_kb: 1024 } %s",
			ftrace_config("function_filters: ['vfs_mkd*', 'ext4_mkdir', 'vfs_read']")));
	shell_ok("tracetap -c few.pbtxt --strict --function 'vfs_mkd*' --only-command -o t -- "
		 "mkdir made");
	const char *dump = shell_ok("tracetap dump t");

	assert_contains(dump, "vfs_mkdir");
	assert_contains(dump, "ext4_mkdir");
	assert_lacks(dump, "vfs_read");
	assert_contains(shell("tracetap --function nonesuch -t 1ms -o t").err,
			"nonesuch: no function");
}
