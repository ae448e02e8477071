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

static bool has_four_nested_threads(void)
{
	int32_t tids = 0;

	shell_ok("tracetap snapshot -o snapshot");

	struct trace_file *trace = trace_load("snapshot");
	TRACE_FOR_EACH(packet, trace)
		for (size_t i = 0; packet->process_tree && i < packet->process_tree->n_threads;
		     i++) {
			const ProcessTree__Thread *thread = packet->process_tree->threads[i];

			if (thread->n_nstid && thread->nstid[0] < 16)
				tids |= 1 << thread->nstid[0];
		}
	/* After the main thread and the library's. */
	return (tids >> 3 & 0xf) == 0xf;
}

static void assert_four_threads_have_host_ids(void)
{
	ck_assert_str_eq(
		trace_dump(TRACE,
			   "map(select(.event == \"sched_switch\").fields.next_pid) as $scheduled "
			   "| map(select(.fields.name == \"slice\")) | [(map(.tid) | unique | "
			   "length, . - $scheduled), (map(.pid) | min > 1)]"),
		"[4,[],true]");
	trace_assert_imports_cleanly(TRACE);
	assert_rows(
		"select count(distinct utid), min(pid) > 1, min(utid in (select utid from sched)) "
		"from slice s join thread_track k on s.track_id = k.id join thread using (utid) "
		"join process using (upid) where s.name = 'slice'",
		"4,1,1");
}

/* The threads live until linux.process_stats has read their ids in the namespace. */
TEST_LOOP(program_in_a_pid_namespace, 4)
{
	test_need_kernel();
	test_need_program("unshare");

	bool starts_first = _i % 2;
	struct recorder recorder;
	if (!starts_first)
		recorder = recorder_start(TRACETAP, SCHEDULING("") TRACK_EVENTS);

	/* On a CPU of its own, a thread might never be switched in while we record. */
	struct job actor =
		job_start("taskset -c 0 unshare -pf --mount-proc sdk_actor init touch=up %s=done",
			  _i < 2 ? "spin" : "late");
	await_file("up");
	if (starts_first)
		recorder = recorder_start(TRACETAP, SCHEDULING("") TRACK_EVENTS);
	test_wait_until(has_four_nested_threads());
	touch("done");
	actor_finish(&actor);
	recorder_stop(&recorder);
	assert_four_threads_have_host_ids();
}

static bool has_wrapped_second_buffer(void)
{
	shell_ok("tracetap snapshot -o snapshot");

	struct trace_file *trace = trace_load("snapshot");
	TRACE_FOR_EACH(packet, trace)
		if (packet->trace_stats &&
		    packet->trace_stats->buffer_stats[1]->bytes_overwritten > 256 * KIB)
			return true;
	return false;
}

/* Its tracks are then described by the recorder, as in every rotated file but the first. */
TEST(program_in_a_pid_namespace_after_its_ring_wraps)
{
	test_need_kernel();
	test_need_program("unshare");

	struct recorder recorder = recorder_start(
		TRACETAP, "buffers { size_kb: 16384 } buffers { size_kb: 256 } data_sources { "
			  "config { name: 'track_event' target_buffer: 1 } } " SCHEDULING(""));
	struct job actor =
		job_start("taskset -c 0 unshare -pf --mount-proc sdk_actor init spin=done");
	test_wait_until(has_wrapped_second_buffer() && has_four_nested_threads());
	touch("done");
	actor_finish(&actor);
	recorder_stop(&recorder);

	struct trace_file *trace = trace_load(TRACE);
	TRACE_FOR_EACH(packet, trace)
		if (packet->track_descriptor && packet->has_timestamp)
			ck_assert_uint_gt(packet->timestamp, 0);
	assert_four_threads_have_host_ids();
}

TEST(flood_of_a_shared_ring_spares_the_kernel_and_another_program)
{
	test_need_kernel();

	struct recorder recorder = recorder_start(
		TRACETAP,
		"buffers { size_kb: 256 } data_sources { config { name: 'linux.ftrace' "
		"ftrace_config { ftrace_events: 'task/task_rename' } } } data_sources { config { "
		"name: 'linux.process_stats' } }" TRACK_EVENTS);
	shell_ok("printf early-name >/proc/$$/comm; sdk_actor mark=early; tracetap flush; "
		 "sdk_actor slices=30000");
	assert_contains(recorder_stop(&recorder), "wrote more than its share");
	assert_contains(shell_ok("tracetap dump " TRACE " | grep task_rename"), "early-name");

	const char *events = events_in(TRACE);
	assert_contains(events, "plain/early ");
	assert_lacks(events, "?");
	ck_assert_uint_gt(count_in(events, "plain/slice "), 1000);
	trace_assert_imports_cleanly(TRACE);
}
