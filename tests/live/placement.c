/* --cpus, --priority, --sync and --on-snapshot. */
#include <sched.h>
#include <sys/stat.h>

#include "tests/live/serials.h"

#define NAMES "data_sources { config { name: 'linux.process_stats' } } " SERIALS_STREAM

/* The distinct "CPUS POLICY REAL-TIME-PRIORITY NICENESS" of its threads, which must be several. */
static const char *placements(pid_t pid)
{
	shell_ok("tracetap flush && test $(ls /proc/%d/task | wc -l) -ge 3", pid);
	return shell_ok(
		"for t in /proc/%d/task/*; do echo $(grep Cpus_allowed_list $t/status | cut -f2) "
		"$(awk '{ print $41, $40, $19 }' $t/stat); done | sort -u",
		pid);
}

TEST_LOOP(every_thread_takes_the_cpus_and_the_priority, 3)
{
	static const char *const levels[][2] = { { "nice:-20", "0 0 -20" },
						 { "7", "0 0 7" },
						 { "batch:3", "3 0 3" } };
	int cpu = sched_getcpu();
	struct job job = serials_record(
		test_format("-o t --cpus %d --priority %s", cpu, levels[_i][0]), NAMES);

	serials_emit(1);
	ck_assert_str_eq(placements(job.pid), test_format("%d %s\n", cpu, levels[_i][1]));
	recording_stop(&job);
}

TEST(a_real_time_priority_reaches_every_thread_and_not_the_command)
{
	if (shell("chrt -f 5 true").status != 0)
		test_skip("real-time priorities are refused here");

	struct job job = serials_record(
		"-o t --priority fifo:5 -- sh -c 'cut -d\" \" -f41 /proc/$$/stat >policy; "
		"while [ ! -e done ]; do sleep .02; done'",
		NAMES);
	ck_assert_str_eq(
		shell_ok("cat /proc/%d/task/*/stat | awk '{ print $41, $40 }' | sort -u", job.pid),
		"1 5\n");
	test_write_file("done", "");
	ck_assert_int_eq(job_wait(&job).status, 0);
	ck_assert_str_eq(test_read_file("policy", NULL), "0\n");
}

static const char *const refusals[][2] = {
	{ "--cpus 3-1", "not a list of CPUs" },
	{ "--cpus 0,", "not a list of CPUs" },
	{ "--cpus 8000", "none of these CPUs is online" },
	{ "--priority 80", "fifo:1 to fifo:99" },
	{ "--priority fifo:0", "fifo:1 to fifo:99" },
	{ "--on-snapshot ./absent", "cannot run './absent': No such file" },
	{ "--on-snapshot 'gzip -9'", "one program and no arguments" },
	{ "--on-snapshot true --rotate-time 1s", "without rotation" },
};

TEST_LOOP(what_cannot_work_is_refused_before_the_start, ARRAY_SIZE(refusals))
{
	struct outcome outcome = shell("tracetap -t 1ms -o t %s", refusals[_i][0]);

	ck_assert_int_eq(outcome.status, 1);
	assert_contains(outcome.err, refusals[_i][1]);
	ck_assert_int_eq(access("t", F_OK), -1);
}

static struct job record_with_program(const char *script)
{
	test_write_file("a $(hook)", test_format("#!/bin/sh\n%s\n", script));
	chmod("a $(hook)", 0700);
	return serials_record("-o 't; x' --on-snapshot './a $(hook)'", "");
}

TEST(the_program_gets_each_finished_snapshot)
{
	struct job job = record_with_program(
		"cp \"$1\" copy.tmp && ls /proc/$$/fd >fds && mv copy.tmp copy$#");
	unsigned last = serials_emit(100);

	shell_ok("tracetap snapshot");
	test_wait_until(access("copy1", F_OK) == 0);
	assert_lacks(recording_stop(&job), "warning");
	serials_assert_range("copy1", 1, last);
	/* The three standard ones, the script, and the shell's copy for the redirection. */
	ck_assert_int_le(atoi(shell_ok("wc -l <fds")), 5);
}

TEST(a_program_that_hangs_or_fails_costs_the_recording_nothing)
{
	struct job job =
		record_with_program("case $1 in *.0) echo $$ >pid; exec sleep 60;; esac; exit 7");

	shell_ok("tracetap snapshot && tracetap snapshot");
	test_wait_until(access("pid", F_OK) == 0);
	test_wait_until(strstr(shell_ok("tracetap snapshot -o s && tracetap report s"),
			       "exited with status 7"));
	unsigned last = serials_emit(100);
	assert_contains(recording_stop(&job), "--on-snapshot: ./a $(hook) exited with status 7");
	serials_assert_range("t; x", 1, last);
	shell_ok("kill $(cat pid)");
}

TEST(sync_has_each_write_reach_the_disk)
{
	test_need_kernel();
	if (access(TEST_TRACEFS "/events/syscalls", F_OK) < 0)
		test_skip("the kernel has no events for system calls");

	struct job job = serials_record("-o t --sync", "");
	struct job watcher =
		recording_start("--pid %d -o calls syscalls/sys_enter_fdatasync", job.pid);
	serials_emit(10);
	shell_ok("tracetap flush %d", job.pid);
	serials_assert_range("t", 1, 10);
	recording_stop(&watcher);
	recording_stop(&job);
	assert_contains(shell_ok("tracetap dump calls"), "fdatasync");
}
