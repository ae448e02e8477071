/* tracetap ... -- COMMAND */
#include <sys/wait.h>

#include "tests/live/cli_support.h"
#include "tests/live/ftrace_support.h"

#define RECORD "tracetap -o t " CLI_QUIET

TEST(the_command_is_recorded_from_its_first_instruction_to_its_last)
{
	test_need_kernel();
	/* Only one CPU's events are in order in the file. */
	ftrace_pin_to_cpu(0);
	/* The exec itself gives the first name. */
	shell_ok("ln -s /bin/sh '#1' && tracetap -o t task/task_rename --only-command -- "
		 "'./#1' -c 'printf \\#2 >/proc/self/comm'");
	serials_assert_range("t", 1, 2);
}

TEST(a_command_has_no_time_limit_and_is_streamed_unless_a_ring_is_asked_for)
{
	test_need_kernel();
	shell_ok(RECORD " -- true");
	ck_assert_uint_eq(CLI_FIND("t", trace_config)->duration_ms, 0);
	ck_assert(CLI_FIND("t", trace_config)->write_into_file);
	shell_ok(RECORD " -b 1mb -- true");
	ck_assert(!CLI_FIND("t", trace_config)->write_into_file);
}

static const struct {
	const char *arguments;
	int status;
} endings[] = {
	{ "-- true", 0 },
	{ "-- sh -c 'exit 42'", 42 },
	{ "-- sh -c 'kill -KILL $$'", 128 + SIGKILL },
	{ "--strict no/such -- true", 3 },
	{ "--strict no/such -- false", 1 },
	{ "--report -- sh -c 'exit 7'", 7 },
};

TEST_LOOP(the_exit_status_is_the_commands, ARRAY_SIZE(endings))
{
	test_need_kernel();
	ck_assert_int_eq(shell(RECORD " %s", endings[_i].arguments).status, endings[_i].status);
	ck_assert_ptr_nonnull(CLI_FIND("t", trace_stats));
}

TEST(the_status_survives_an_ignored_sigchld)
{
	test_need_kernel();
	ck_assert_int_eq(shell("env --ignore-signal=CHLD " RECORD " -- sh -c 'exit 9'").status, 9);
}

TEST_LOOP(a_command_that_cannot_run_leaves_the_old_file, 2)
{
	test_need_kernel();
	test_write_file("t", "precious");

	struct outcome outcome = shell(RECORD " -- %s", _i ? "./t" : "./absent");
	ck_assert_int_eq(outcome.status, _i ? 126 : 127);
	assert_contains(outcome.err, _i ? "run ./t: Permission denied" : "run ./absent: No such");
	ck_assert_str_eq(test_read_file("t", NULL), "precious");
}

TEST(after_a_failed_start_the_command_does_not_run)
{
	test_need_kernel();
	ck_assert_int_eq(shell("tracetap -o absent/t -- touch ran").status, 1);
	ck_assert_int_lt(access("ran", F_OK), 0);
}

TEST(a_failed_recording_outweighs_a_command_that_succeeds)
{
	test_need_kernel();
	struct outcome outcome = shell("tracetap -b 1mb -o /dev/full " CLI_QUIET " -- echo ran");

	ck_assert_int_eq(outcome.status, 1);
	ck_assert_str_eq(outcome.out, "ran\n");
	assert_contains(outcome.err, "No space left");
}

TEST(the_command_runs_as_it_would_alone)
{
	test_need_kernel();
	test_write_file("probe", "cat; printf '[%s]' \"$@\"; nice; ulimit -n; ls /proc/self/fd\n"
				 "exec grep -E 'Sig(Blk|Ign)|Umask' /proc/self/status\n");
	const char *alone = shell_ok("ulimit -Sn 256; echo input | sh probe -o 'a b' '' --");

	assert_contains(alone, "input\n[-o][a b][][--]");
	ck_assert_str_eq(
		shell_ok("ulimit -Sn 256; echo input | " RECORD " -- sh probe -o 'a b' '' --"),
		alone);
}

static const char *const piped_outputs[] = { "-", "/dev/stdout", "- 2>&1" };

TEST_LOOP(the_commands_output_stays_out_of_a_piped_trace, ARRAY_SIZE(piped_outputs))
{
	test_need_kernel();
	struct outcome outcome =
		shell("tracetap " CLI_QUIET " -o %s -- sh -c 'echo one; echo two >&2' | cat >t",
		      piped_outputs[_i]);

	ck_assert_ptr_nonnull(CLI_FIND("t", trace_stats));
	if (!strchr(piped_outputs[_i], '&'))
		assert_contains(outcome.err, "one\ntwo\n");
}

TEST(waiting_for_a_command_that_outlasts_the_recording_is_announced)
{
	test_need_kernel();
	shell_ok("tracetap -t 10ms -o t " CLI_QUIET " 2>said -- "
		 "sh -c 'until grep -q waiting said; do sleep 0.1; done'");
	assert_contains(test_read_file("said", NULL), "is over; waiting for sh to end\n");
}

TEST(a_signal_is_passed_on_and_the_command_is_waited_for)
{
	test_need_kernel();
	struct job job = job_start(RECORD " -- sh -c 'trap \"exit 5\" TERM; touch ready; "
					  "while :; do sleep 0.05; done'");

	test_wait_until(access("ready", F_OK) == 0);
	kill(job.pid, SIGTERM);
	ck_assert_int_eq(job_wait(&job).status, 5);
	ck_assert_ptr_nonnull(CLI_FIND("t", trace_stats));
}

TEST_LOOP(a_time_limit_ends_the_trace_but_not_the_command, 2)
{
	test_need_kernel();
	struct job job = job_start(RECORD " -t 1ms -b 1mb -- "
					  "sh -c 'until [ -e end ]; do sleep 0.05; done; exit 6'");

	test_wait_until(access("t", F_OK) == 0);
	ck_assert_ptr_nonnull(CLI_FIND("t", trace_stats));
	ck_assert_int_eq(waitpid(job.pid, NULL, WNOHANG), 0);
	if (_i)
		kill(job.pid, SIGTERM);
	else
		test_write_file("end", "");
	ck_assert_int_eq(job_wait(&job).status, _i ? 128 + SIGTERM : 6);
}

TEST(only_command_follows_its_children_and_nobody_else)
{
	test_need_kernel();
	struct job job = recording_start(
		"-o t task/task_rename --only-command -- sh -c \""
		"sh -c 'printf \\#9 >/proc/self/comm'; until [ -e end ]; do sleep 0.05; done\"");

	serials_emit(3);
	test_write_file("end", "");
	ck_assert_int_eq(job_wait(&job).status, 0);
	serials_assert_range("t", 9, 9);
}
