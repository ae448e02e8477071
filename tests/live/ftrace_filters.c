/* --filter and --exclude on the real kernel, and what a config's events need besides. */
#include <signal.h>
#include <unistd.h>

#include "tests/live/ftrace_support.h"

static int count_in_dump(const char *pattern)
{
	return atoi(shell("tracetap dump t | grep -c -e '%s'", pattern).out);
}

TEST_LOOP(filters_select_an_event_and_all_must_pass, 2)
{
	test_need_kernel();
	test_write_file("c.pbtxt", test_format("buffers { size_kb: 1024 } %s",
					       ftrace_config("ftrace_events: 'oom/*'")));
	shell_ok("tracetap --strict %s --only-command -o t --filter 'signal_generate:sig != %d' "
		 "--filter 'signal:signal_generate:sig != %d' -- sh -c 'kill -URG $$; kill -WINCH "
		 "$$; kill -CHLD $$'",
		 _i ? "-c c.pbtxt" : "--lazy", SIGURG, SIGWINCH);
	ck_assert_int_eq(count_in_dump(test_format("signal_generate.*sig=%d", SIGURG)), 0);
	ck_assert_int_eq(count_in_dump(test_format("signal_generate.*sig=%d", SIGWINCH)), 0);
	ck_assert_int_ge(count_in_dump(test_format("signal_generate.*sig=%d", SIGCHLD)), 1);
}

TEST(a_bad_filter_is_refused_with_the_kernels_reason)
{
	test_need_kernel();
	struct outcome outcome = shell("tracetap -o t --filter 'sched_switch:nonesuch == 1'");

	ck_assert_int_eq(outcome.status, 1);
	assert_contains(outcome.err, "--filter 'sched_switch:nonesuch == 1': the kernel refuses "
				     "the filter: Field not found");
	ck_assert_int_ne(access("t", F_OK), 0);
}

TEST_LOOP(processes_keep_their_names_when_the_events_for_that_are_left_out, 2)
{
	test_need_kernel();
	int pid = atoi(
		shell_ok("tracetap --only-command -o t %s -- sh -c '/bin/true & echo $!; wait'",
			 _i ? "--exclude 'task/*'" : "--filter 'task_?e*:oom_score_adj == 999'"));

	ck_assert_int_eq(count_in_dump(" task_newtask \\| task_rename "), 0);
	ck_assert_int_gt(count_in_dump(" sched_switch "), 0);
	ck_assert_str_eq(trace_find_process(trace_load("t"), pid)->cmdline[0], "/bin/true");
}

TEST_LOOP(functions_without_names_get_a_hint, 3)
{
	static const char *const fields[] = {
		"ftrace_events: 'timer/hrtimer_start'",
		"ftrace_events: 'timer/hrtimer_start' symbolize_ksyms: true",
		"ftrace_events: ['sched_switch', 'print']",
	};

	test_need_kernel();
	ck_assert_int_eq(!!strstr(ftrace_try("", fields[_i]).err, "symbolize_ksyms"), _i == 0);
}

TEST(a_preserved_buffer_gives_events_that_are_no_longer_enabled)
{
	test_need_kernel();
	const char *name = ftrace_make_instance();

	shell_ok("cd " TEST_TRACEFS "/instances/%s && echo %d >set_event_pid && echo 1 "
		 ">events/signal/signal_generate/enable",
		 name, getpid());
	for (int i = 0; i < 7; i++)
		kill(getpid(), SIGURG);
	test_write_file(test_format(TEST_TRACEFS "/instances/%s/events/enable", name), "0");
	struct outcome outcome = ftrace_try(
		"--strict", test_format("instance_name: '%s' preserve_ftrace_buffer: true", name));

	ck_assert_msg(outcome.status == 0, "%s", outcome.err);
	ck_assert_str_eq(
		shell_ok("tracetap dump try.pftrace | grep -c 'signal_generate.*sig=%d'", SIGURG),
		"7\n");
}
