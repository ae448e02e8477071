#include <unistd.h>

#include "tests/live/ftrace_support.h"

static void record_command(const char *fields, const char *command)
{
	test_need_kernel();
	test_write_file("config",
			test_format("buffers { size_kb: 4096 } %s", ftrace_config(fields)));
	shell_ok("tracetap -q --txt -c config -o " FTRACE_TRACE " --only-command -- %s", command);
}

static void need_innermost_frames(void)
{
#ifdef __arm__
	test_skip("a 32-bit ARM kernel leaves the innermost frames out of its stacks");
#endif
}

TEST(a_sleeper_and_its_waker_have_stacks)
{
	record_command("blocked_stacks: true", "sh -c 'sleep 0.02; sleep 0.02; sleep 0.02'");

	const char *dump = shell_ok("tracetap dump " FTRACE_TRACE);
	assert_contains(shell_ok("tracetap dump " FTRACE_TRACE " | grep ' sched_blocked_reason '"),
			"nanosleep;");
	need_innermost_frames();
	assert_contains(dump, " io_wait=0 stack=schedule");
	assert_contains(dump, "try_to_wake_up;");
	assert_lacks(dump, "kernel_stack");
	ck_assert_int_gt(trace_query_number(FTRACE_TRACE, "select count(*) from thread_state where "
							  "blocked_function glob '*nanosleep*'"),
			 0);
}

TEST(naming_kernel_stack_records_stacks)
{
	need_innermost_frames();
	record_command(
		"ftrace_events: 'sched/sched_process_exit' ftrace_events: 'ftrace/kernel_stack'",
		"true");
	assert_contains(shell_ok("tracetap dump " FTRACE_TRACE " | grep ' kernel_stack '"),
			"do_exit");
}

TEST(raw_markers_are_recorded)
{
	test_need_kernel();
	if (!ftrace_can_copy_markers())
		test_skip("markers need the top-level buffer here");
	record_command("ftrace_events: 'ftrace/raw_data'",
		       "sh -c 'printf \"*\\000\\000\\000a\\000bc\" >" TEST_TRACEFS
		       "/trace_marker_raw'");
	assert_contains(shell_ok("tracetap dump " FTRACE_TRACE), " id=42 buf=61006263");
}

/* The second has gone by the time its marker is read. */
TEST_LOOP(a_containers_markers_belong_to_its_process_on_the_host, 2)
{
	test_need_kernel();
	if (!ftrace_can_copy_markers())
		test_run_alone();
	shell_ok("tracetap -q -o " FTRACE_TRACE
		 " task/task_newtask ftrace/print -- unshare -pf sh -c "
		 "'echo \"C|$$|depth%d|5\" >" TEST_TRACEFS "/trace_marker; %s'",
		 getpid(), _i ? "" : "sleep 0.3");

	const char *writer = shell_ok(
		"tracetap dump " FTRACE_TRACE " | awk '/buf=C.1.depth%d/ { printf $3 }'", getpid());
	ck_assert_str_eq(trace_report(FTRACE_TRACE,
				      ".counters[] | select(.name == \"depth%d\").process.pid",
				      getpid()),
			 writer);
}

TEST(a_marker_may_name_another_process_of_the_host)
{
	test_need_kernel();
	if (!ftrace_can_copy_markers())
		test_run_alone();
	shell_ok("tracetap -q -o " FTRACE_TRACE " task/task_newtask ftrace/print -- sh -c "
		 "'(echo \"C|$$|own%d|5\" >" TEST_TRACEFS "/trace_marker); true'",
		 getpid());
	assert_lacks(shell_ok("tracetap dump " FTRACE_TRACE " | grep own%d", getpid()), "host_pid");
}

TEST_LOOP(events_keep_their_place_in_a_time_namespace, 3)
{
	static const char *const flags[][2] = { { "", "" },
						{ "", "use_monotonic_raw_clock: true" },
						{ "--lazy", "" } };

	test_need_kernel();
	if (shell("unshare -Tf --boottime 1000 true").status)
		test_skip("no time namespaces here");
	test_write_file("config",
			test_format("buffers { size_kb: 4096 } %s",
				    ftrace_config(test_format(
					    "ftrace_events: 'sched/sched_process_exec' %s",
					    flags[_i][1]))));
	shell_ok("unshare -Tf --boottime 100000 --monotonic 5000 tracetap -q --txt -c config %s "
		 "-o " FTRACE_TRACE " --only-command -- true",
		 flags[_i][0]);
	ck_assert_str_eq(trace_report(FTRACE_TRACE, ".trace | .events > 0 and .duration_ns < 60e9"),
			 "true");
	ck_assert_int_eq(
		trace_query_number(
			FTRACE_TRACE,
			"select count(*) from ftrace_event where name = 'sched_process_exec'"),
		1);
}
