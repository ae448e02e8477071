#include <stdlib.h>

#include "tests/live/planted.h"

TEST_LOOP(planted_stalls_are_explained_alone_and_beside_load, 2)
{
	test_need_kernel();
	if (getenv("TEST_IN_GUEST"))
		test_skip("a guest has to slow its disk down, as explain_guest.c does");
	test_run_alone();
	planted_stalls_check(false, _i);
}

TEST(the_config_explains_as_the_flag_does)
{
	test_need_kernel();
	shell_ok("tracetap -q --strict -c '%s' -o t.pftrace -- %s",
		 test_source_path("configs/explain.pbtxt"), planted_command("mutex flock"));
	planted_assert("t.pftrace", "mutex");
	planted_assert("t.pftrace", "flock");
}

TEST(a_snapshot_of_a_lazy_ring_names_causes)
{
	test_need_kernel();

	struct job job =
		recording_start("--explain --lazy -t 0 --name lazy-explain -o ring.pftrace");
	shell_ok("%s && tracetap snapshot -o t.pftrace lazy-explain",
		 planted_command("tcp_epoll flock child"));
	recording_stop(&job);
	planted_assert("t.pftrace", "tcp_epoll");
	planted_assert("t.pftrace", "flock");
	planted_assert("t.pftrace", "child");
}

TEST(a_snapshot_is_explained_by_what_fired_it)
{
	test_need_kernel();

	struct job job =
		recording_start("--explain --lazy --trigger-on 'slice:flock>20ms' -o ring.pftrace");
	shell_ok("stalls preempted flock");
	test_wait_until(shell("test -e ring.pftrace.0").status == 0);
	recording_stop(&job);
	ck_assert_str_eq(shell_ok("tracetap explain --json ring.pftrace.0 | jq -jc '.subjects[] | "
				  "[.type, .name, .time[0].kind, .time[0].by.name]'"),
			 "[\"trigger\",\"flock\",\"lock\",\"locker\"]");
}

TEST(the_path_of_a_build_has_the_steps_that_set_its_length)
{
	test_need_kernel();
	test_need_program("make");
	test_write_file("Makefile", "all: link a b\n"
				    "link: long\n\tsleep 0.21\n"
				    "long:\n\tsleep 0.62\n"
				    "a b:\n\tsleep 0.13\n");

	struct outcome outcome =
		shell("env -u MAKEFLAGS tracetap --explain -o t.pftrace -- make -s -j4");
	ck_assert_int_eq(outcome.status, 0);
	assert_contains(outcome.out, "make took ");
	assert_contains(outcome.out, "sleep 0.62");
	ck_assert_str_eq(
		shell_ok("tracetap explain --json t.pftrace | jq -jc '[.subjects[0].steps[] | "
			 "select(.kinds.timer > 1e8) | .cmdline]'"),
		"[\"sleep 0.62\",\"sleep 0.21\"]");
}

TEST(explain_leaves_a_trace_on_stdout_alone)
{
	test_need_kernel();
	shell_ok("tracetap --explain -o - -- sleep 0.1 >t.pftrace");
	assert_contains(shell_ok("tracetap explain t.pftrace"), "sleep took ");
	ck_assert_str_eq(trace_report("t.pftrace", ".trust.truncated"), "false");
}

/* Wherever Perfetto's path is in another task than the subject, ours is in that task too. */
TEST(the_path_agrees_with_perfettos)
{
	test_need_kernel();
	test_run_alone();
	shell_ok("tracetap -q --explain -o t.pftrace -- stalls mutex condition pipe full_pipe "
		 "unix_socket child");

	const char *ours = shell_ok(
		"tracetap explain --json --slice '*' --top 0 t.pftrace | jq -j '.trace.start_ts as "
		"$zero "
		"| [.subjects[].critical_path[] | select(.kind != \"unknown\") "
		"| \"(\\($zero), \\(.start_ns), \\(.ns), \\(.thread.tid))\"] | join(\",\")'");
	const char *result = trace_query(
		"t.pftrace",
		test_format(
			"include perfetto module sched.thread_executing_span;"
			"with ours(zero, start, dur, tid) as (values %s),"
			"theirs as (select p.ts, p.dur, thread.tid, s.ts as first, s.ts + s.dur as "
			"last"
			" from slice s join thread_track t on s.track_id = t.id,"
			" _thread_executing_span_critical_path(t.utid, s.ts, s.dur) p"
			" join thread on thread.utid = p.utid where p.utid != t.utid and s.dur > "
			"5e7"
			" and s.category is null),"
			"shared as (select ours.tid = theirs.tid as agrees,"
			" min(zero + start + ours.dur, ts + theirs.dur, last) - max(zero + start, "
			"ts, first)"
			" as ns from ours, theirs)"
			"select sum(ns) > 25e7, sum(ns * agrees) * 100 / sum(ns) >= 99 from shared"
			" where ns > 0",
			ours));
	ck_assert_str_eq(result, "1,1\n");
}
