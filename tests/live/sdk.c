/* A program's own events beside the kernel's. */
#include "tests/sdk/recorder.h"

#define SCHEDULING(more)                                                             \
	"data_sources { config { name: 'linux.ftrace' ftrace_config { "              \
	"ftrace_events: 'sched/sched_switch' ftrace_events: 'sched/sched_waking' "   \
	"ftrace_events: 'task/task_newtask' ftrace_events: 'task/task_rename' " more \
	" } } } data_sources { config { name: 'linux.process_stats' } }"

/* Slices of this name during which their thread is known to have slept. */
static long long count_sleeping(const char *name)
{
	return trace_query_number(
		TRACE,
		test_format("select count(distinct s.id) from slice s join thread_track k on "
			    "s.track_id = k.id join thread_state t using (utid) where s.name = "
			    "'%s' and t.state = 'S' and t.ts between s.ts and s.ts + s.dur",
			    name));
}

TEST(example_is_beside_its_scheduling)
{
	test_need_kernel();
	recorder_run(TRACETAP, SCHEDULING("") TRACK_EVENTS, "pipeline");
	ck_assert_uint_eq(count_in(events_in(TRACE), "jobs/"), 61);
	trace_assert_imports_cleanly(TRACE);
	/* A thread that is preempted on its way to sleep may never get there. */
	ck_assert_int_ge(count_sleeping("run"), 10);
	assert_rows("select count(*) from flow", "20");
	assert_rows("select count(*) from counter join process_counter_track k on track_id = k.id "
		    "where k.name in ('Output', 'Progress')",
		    "40");
}

TEST(atrace_category_switches_on_the_macros)
{
	test_need_kernel();
	recorder_run(TRACETAP, SCHEDULING("atrace_categories: 'gfx'"), "frames");
	ck_assert_uint_eq(count_in(events_in(TRACE), "gfx/draw "), 10);
	ck_assert_int_ge(count_sleeping("draw"), 5);
}

TEST(program_in_a_pid_namespace)
{
	test_need_kernel();
	test_need_program("unshare");
	recorder_run(TRACETAP, SCHEDULING("") TRACK_EVENTS,
		     "unshare -pf --mount-proc pipeline && unshare -pf --mount-proc pipeline");
	ck_assert_uint_eq(count_in(events_in(TRACE), "jobs/run "), 40);
	trace_assert_imports_cleanly(TRACE);
	ck_assert_int_ge(count_sleeping("run"), 30);
	assert_rows("select count(distinct upid), min(pid) > 1 from slice s join thread_track k on "
		    "s.track_id = k.id join thread using (utid) join process using (upid) "
		    "where s.name = 'submit'",
		    "2,1");
}
