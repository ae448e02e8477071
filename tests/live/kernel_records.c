#include "tests/live/ftrace_support.h"

static void record_command(const char *fields, const char *command)
{
	test_need_kernel();
	test_write_file("config",
			test_format("buffers { size_kb: 4096 } %s", ftrace_config(fields)));
	shell_ok("tracetap -q --txt -c config -o " FTRACE_TRACE " --only-command -- %s", command);
}

TEST(a_sleeper_and_its_waker_have_stacks)
{
	record_command("blocked_stacks: true", "sh -c 'sleep 0.02; sleep 0.02; sleep 0.02'");

	const char *dump = shell_ok("tracetap dump " FTRACE_TRACE);
	assert_contains(shell_ok("tracetap dump " FTRACE_TRACE " | grep ' sched_blocked_reason '"),
			"nanosleep;");
	assert_contains(dump, " io_wait=0 stack=schedule");
	assert_contains(dump, "try_to_wake_up;");
	assert_lacks(dump, "kernel_stack");
	ck_assert_int_gt(trace_query_number(FTRACE_TRACE, "select count(*) from thread_state where "
							  "blocked_function glob '*nanosleep*'"),
			 0);
}

TEST(naming_kernel_stack_records_stacks)
{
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
