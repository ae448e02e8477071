/* Each ready-made config, used as its comment says, does the job that it is for. */
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/inode/paths.h"
#include "tests/support/shell.h"
#include "tests/support/test.h"

#define TRACE "trace.pftrace"

static const char *config_path(const char *name)
{
	return test_source_path(test_format("configs/%s.pbtxt", name));
}

/* Returns the report as JSON. */
static const char *record(const char *name, const char *arguments)
{
	test_need_kernel();

	struct outcome outcome =
		shell("tracetap -c %s -o " TRACE " %s", config_path(name), arguments);
	ck_assert_msg(outcome.status == 0, "%s", outcome.err);
	assert_lacks(outcome.err, "no effect");
	assert_contains(outcome.err, " 0 lost");
	return shell_ok("tracetap report --json --top 100000 " TRACE);
}

static bool has_event(const char *event)
{
	return access(test_format(TEST_TRACEFS "/events/%s", event), F_OK) == 0;
}

TEST(every_config_has_a_test)
{
	const char *tests = test_read_file(test_source_path(__FILE__), NULL);
	glob_t configs;

	ck_assert_int_eq(glob(config_path("*"), 0, NULL, &configs), 0);
	for (size_t i = 0; i < configs.gl_pathc; i++) {
		const char *name = basename(configs.gl_pathv[i]);

		assert_contains(tests, test_format("(\"%.*s\"", (int)strcspn(name, "."), name));
	}
	globfree(&configs);
}

TEST(scheduling_shows_each_sleep_and_who_ended_it)
{
	test_write_file("napper", "#!/bin/sh\nfor i in 1 2 3 4 5; do sleep 0.01; done\n");
	shell_ok("chmod +x napper");
	assert_contains(record("scheduling", "-t 0 -- ./napper"), "napper");
	ck_assert_int_ge(atoi(trace_dump(TRACE, "map(select(.event == \"sched_waking\" and "
						".fields.comm == \"napper\")) | length")),
			 5);

	ck_assert_int_ge(
		trace_query_number(TRACE, "select count(waker_utid) from thread_state join thread "
					  "using (utid) where name = 'napper'"),
		5);
	trace_assert_imports_cleanly(TRACE);
}

TEST(explain_names_the_cause_of_a_commands_wait)
{
	test_need_kernel();
	shell_ok("tracetap -q -c %s -o " TRACE " -t 0 -- sleep 0.5", config_path("explain"));
	assert_contains(shell_ok("tracetap explain " TRACE), "asleep on a timer");
}

TEST(file_io_lists_the_files_that_a_service_reads_at_start_up)
{
	test_need_kernel();
	if (strstr(shell_ok("stat -f -c %%T ."), "tmpfs"))
		test_skip("reads of a tmpfs leave no events");
	shell_ok("mkdir etc && for f in main.conf keys unused; do seq 1000 >etc/$f; done && "
		 "cp \"$(command -v sync)\" sync && ./sync -f . && cat etc/*");
	if (!has_event("filemap/mm_filemap_get_pages"))
		shell_ok("for f in etc/* sync; do dd if=$f iflag=nocache count=0; done");
	test_write_file("service", "cat etc/main.conf etc/keys etc/missing >state; ./sync state");
	const char *report = record("file-io", "--only-command -- sh service");

	assert_contains(report, test_format("\"%s\"", here("etc/main.conf")));
	assert_contains(report, test_format("\"%s\"", here("etc/keys")));
	assert_contains(report, test_format("\"%s\"", here("sync")));
	assert_contains(report, test_format("\"%s\"", here("state")));
	assert_lacks(report, "etc/unused");
	if (shell("grep -q filename_val " TEST_TRACEFS "/events/syscalls/sys_enter_openat/format")
		    .status == 0)
		assert_contains(shell_ok("tracetap dump " TRACE), "etc/missing");
	trace_assert_imports_cleanly(TRACE);
}

TEST(memory_shows_a_spike_between_two_polls)
{
	record("memory",
	       "-t 0 -- sh -c 'echo $$ >pid; exec dd if=/dev/zero of=/dev/null bs=48M count=1'");
	ck_assert_int_ge(atol(trace_dump(TRACE,
					 "map(select(.pid == %d and (.event | "
					 "startswith(\"rss_stat\"))).fields.size) | max",
					 atoi(test_read_file("pid", NULL)))),
			 44 * MIB);
	assert_contains(trace_report(TRACE, "[.counters[].name]"), "meminfo.mem_available");

	ck_assert_int_ge(
		trace_query_number(TRACE,
				   test_format("select cast(max(value) as int) from counter join "
					       "process_counter_track t on t.id = track_id "
					       "join process using (upid) where t.name = "
					       "'mem.rss.anon' and pid = %s",
					       test_read_file("pid", NULL))),
		44 * MIB);
	ck_assert_int_gt(
		trace_query_number(
			TRACE, "select count(*) from counter_track where name = 'MemAvailable'"),
		0);
	trace_assert_imports_cleanly(TRACE);
}

TEST(syscalls_has_every_call_of_the_command)
{
	record("syscalls",
	       "--only-command -- dd if=/dev/zero of=/dev/null bs=1 count=300 status=none");
	ck_assert_str_eq(trace_dump(TRACE,
				    "map(select(.thread == \"dd\" and .event == \"sys_enter\" and "
				    ".fields.call == \"write\")) | length"),
			 "300");

	ck_assert_int_eq(
		trace_query_number(TRACE, "select count(*) from slice join thread_track t on t.id "
					  "= track_id join thread using (utid) "
					  "where thread.name = 'dd' and slice.name = 'sys_write'"),
		300);
	trace_assert_imports_cleanly(TRACE);
}

TEST(build_shows_the_jobs_and_their_temporary_files)
{
	test_need_program("make");
	test_need_program("gcc");
	test_write_file("Makefile",
			".PHONY: all\nall: a.o b.o c.o d.o\n%.c:\n\techo 'int $*;' >$@\n");
	const char *report =
		record("build", "-- env -u MAKEFLAGS CCACHE_DISABLE=1 TMPDIR=$PWD make -j4 CC=gcc");

	assert_contains(report, "cc1");
	if (!strstr(shell_ok("stat -f -c %%T ."), "ext"))
		test_skip("the rest needs TMPDIR on ext4");
	ck_assert_uint_eq(count_paths(trace_load(TRACE), here("cc*.s")), 4);
	ck_assert_uint_eq(count_paths(trace_load(TRACE), here("[abcd].c")), 4);
	trace_assert_imports_cleanly(TRACE);
}

TEST(the_flight_recorder_gives_snapshots_until_it_is_stopped)
{
	const char *config = config_path("flight-recorder");

	test_need_kernel();
	assert_contains(shell_ok("tracetap check %s", config), "until stopped");
	struct job recording = recording_start("-c %s -o " TRACE, config);
	for (int i = 0; i < 2; i++) {
		shell_ok("cp /bin/sh spike%d && ./spike%d -c 'sleep 0.01'", i, i);
		shell_ok("tracetap snapshot -o spike.pftrace flight-recorder");
		assert_contains(shell_ok("tracetap report --json --top 100000 spike.pftrace"),
				test_format("spike%d", i));
	}
	ck_assert_int_eq(shell("tracetap -c %s -o second.pftrace", config).status, 1);
	shell_ok("tracetap stop flight-recorder");
	struct outcome outcome = job_wait(&recording);

	ck_assert_int_eq(outcome.status, 0);
	assert_lacks(outcome.err, "no effect");
	ck_assert_uint_gt(trace_count_events(trace_load(TRACE)), 0);
	trace_assert_imports_cleanly("spike.pftrace");
}
