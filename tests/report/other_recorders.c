/* What other recorders, Android and Chromium put in their traces. */
#include "tests/report/fixture.h"

#define TICK ON_CPU(0, MARKER(1000, 7, "I|7|tick"))
#define CLOCK(id, time) "clocks { clock_id: " #id " timestamp: " #time " } "
#define SNAPSHOT(clocks) PACKET("clock_snapshot { " clocks " }")
#define TRACK_EVENT(time, track, rest) \
	PACKET("timestamp: " #time " track_event { track_uuid: " #track " " rest " }")
#define BEGIN(time, track, name) TRACK_EVENT(time, track, "type: TYPE_SLICE_BEGIN name: '" name "'")
#define END(time, track) TRACK_EVENT(time, track, "type: TYPE_SLICE_END")
#define DESCRIBE(uuid, rest) PACKET("track_descriptor { uuid: " #uuid " " rest " }")
#define ENTER(time, tid, id, args) EVENT(time, tid, "sys_enter { id: " #id " args: [" args "] }")
#define LEAVE(time, tid, id) EVENT(time, tid, "sys_exit { id: " #id " ret: 0 }")

/* For fields that tracetap's own schema lacks. `bytes` is in the octal escapes of printf. */
static void append_packet(const char *bytes, int size)
{
	shell_ok("printf '\\012\\%03o%s' >>t.pftrace", size, bytes);
}

static const char *const recorded_losses[] = {
	"ftrace_stats { ftrace_parse_errors: FTRACE_STATUS_ABI_NULL_PADDING }",
	"ftrace_stats { phase: END_OF_TRACE kprobe_stats { misses: 2 } }",
	"trace_stats { buffer_stats { abi_violations: 3 } }",
	"trace_stats { buffer_stats { patches_failed: 3 } }",
	"trace_stats { invalid_packets: 1 }",
	"trace_stats { final_flush_outcome: FINAL_FLUSH_FAILED }",
	"trace_attributes { attribute { key: 'tracetap.events_lost_at_least' long_value: 1 } }",
	"trace_attributes { attribute { key: 'tracetap.begin' long_value: 1 } }",
	"trace_attributes { attribute { key: 'tracetap.series' string_value: 'a' } }",
};

TEST_LOOP(each_recorded_loss_is_one_problem, ARRAY_SIZE(recorded_losses))
{
	write_trace(TICK, "packet { ", recorded_losses[_i], " }");
	ck_assert_uint_eq(json_array_size(json_at(report_json(""), "trust/problems")), 1);
}

TEST(a_finished_file_is_complete)
{
	write_trace(ATTRIBUTE("tracetap.begin", "long_value: 1"), TICK,
		    ATTRIBUTE("tracetap.end", "long_value: 1"));
	assert_json(report_json(""), "trust/complete", "true");
}

TEST(absent_events_share_a_line)
{
	write_trace(TICK, PACKET("ftrace_stats { unknown_ftrace_events: ['a', 'b', 'c', 'd', 'e', "
				 "'f', 'a'] }"));
	assert_json(report_json(""), "trust",
		    "{'problems': ['the kernel has no event a, b, c, d and 2 more, which --json "
		    "lists'], 'absent_events': ['a', 'b', 'c', 'd', 'e', 'f']}");
}

TEST(missing_switches_and_malformed_markers_are_counted)
{
	write_trace(ON_CPU(0, SWITCH(100, 0, 0, 7), MARKER(150, 7, "C|7|load|1.5"),
			   MARKER(160, 7, "Be plain"), MARKER(170, 7, "S|7|x"),
			   SWITCH(200, 8, 1, 0)));
	assert_json(report_json(""), "trust", "{'missing_switches': 1, 'malformed_markers': 2}");
	assert_contains(report_text("--wide"), "malformed: 2, such as C|7|load|1.5");
	assert_contains(report_text("--wide"), "a sched_switch is missing: 1");
}

TEST(a_bundle_without_a_cpu_is_of_the_first)
{
	write_trace(PACKET("ftrace_events { " MARKER(1000, 7, "I|7|tick") " }"));
	assert_contains(dump_text(""), "0.000000000 0 7 7");
}

TEST(a_trace_may_hold_only_unknown_packets)
{
	append_packet("\\302\\014\\002\\010\\001", 5);
	assert_json(report_json(""), "events", "[{'name': 'packet_200', 'count': 1}]");
}

/* A bundle with one event of thread 7, whose payload is `size` bytes in the field `tag`. */
static void append_kernel_event(int time, const char *tag, const char *payload, int size)
{
	append_packet(test_format("\\012\\%03o\\022\\%03o\\010\\%03o\\020\\007%s\\%03o%s", size + 9,
				  size + 7, time, tag, size, payload),
		      size + 11);
}

TEST(drivers_markers_make_slices_and_counters)
{
	const char *dpu = "\\342\\025";
	const char *mdss = "\\202\\005";

	append_kernel_event(10, dpu, "\\042\\001a\\050B", 5);
	append_kernel_event(20, mdss, "\\022\\001b\\030\\001", 5);
	append_kernel_event(25, mdss, "\\022\\001b\\030\\000", 5);
	append_kernel_event(40, dpu, "\\050E", 2);
	append_kernel_event(50, dpu, "\\042\\001c\\050C\\060\\011", 7);

	json_t *report = report_json("");
	assert_json(report, "slices",
		    "[{'name': 'a', 'total_ns': 30}, {'name': 'b', 'total_ns': 5}]");
	assert_json(report, "counters", "[{'name': 'c', 'last': 9}]");
}

#define OWN_CLOCK_EVENT(time, rest)                                                             \
	PACKET("timestamp: " #time " timestamp_clock_id: 200 track_event { track_uuid: 1 " rest \
	       " }")

TEST(a_chain_of_clocks_uses_every_snapshot_in_any_order)
{
	write_trace(
		SNAPSHOT(CLOCK(200, 100) CLOCK(3, 1000)), SNAPSHOT(CLOCK(200, 200) CLOCK(3, 2000)),
		OWN_CLOCK_EVENT(150, "type: TYPE_SLICE_BEGIN name: 'job'"),
		OWN_CLOCK_EVENT(250, "type: TYPE_SLICE_END"),
		SNAPSHOT(CLOCK(3, 1000) CLOCK(6, 5000)), SNAPSHOT(CLOCK(3, 2020) CLOCK(6, 6027)));

	json_t *report = report_json("");
	assert_json(report, "trace/start_ts", "5050");
	assert_json(report, "slices/0/total_ns", "1007");
}

TEST(snapshots_outrank_the_clock_pairs_of_bundles)
{
	const char *raw = "ftrace_clock: FTRACE_CLOCK_MONO_RAW ";

	write_trace(
		ON_CPU(0, raw, "ftrace_timestamp: 150 boot_timestamp: 640 ",
		       MARKER(190, 7, "B|7|step")),
		ON_CPU(0, raw, "ftrace_timestamp: 200 boot_timestamp: 680 ", MARKER(220, 7, "E|7")),
		SNAPSHOT(CLOCK(6, 600) CLOCK(5, 100)));
	assert_json(report_json(""), "trace", "{'start_ts': 690, 'duration_ns': 30}");
}

#define PROGRAM(uuid, thread_uuid, name)                              \
	DESCRIBE(uuid, "process { pid: 5 process_name: '" name "' }") \
	DESCRIBE(thread_uuid, "thread { pid: 5 tid: 5 }")

TEST(two_programs_with_one_pid_stay_apart)
{
	write_trace(PROGRAM(11, 1, "left"), PROGRAM(12, 2, "right"), BEGIN(100, 1, "a"),
		    BEGIN(150, 2, "b"), END(200, 1), END(400, 2));
	assert_json(report_json(""), "slices",
		    "[{'name': 'b', 'total_ns': 250, 'max_in': {'name': 'right'}}, {'name': 'a', "
		    "'total_ns': 100, 'max_in': {'name': 'left'}}]");
}

TEST(a_second_descriptor_after_an_exec_stays_with_the_kernels_process)
{
	write_trace(PROGRAM(11, 1, "left"), PROGRAM(12, 2, "right"), BEGIN(100, 1, "a"),
		    BEGIN(150, 2, "b"), END(400, 2),
		    ON_CPU(0, SWITCH(100, 0, 0, 5), SWITCH(500, 5, 1, 0)));
	assert_json(report_json(""), "processes", "[{'pid': 5, 'cpu_ns': 400}]");
}

TEST(the_next_holder_of_a_freed_pid_starts_afresh)
{
	write_trace(PACKET("timestamp: 10 process_tree { processes { pid: 40 ppid: 1 cmdline: "
			   "'builder' } }"),
		    ON_CPU(0, SWITCH(100, 0, 0, 40), SWITCH(600, 40, 1, 0),
			   EVENT(700, 0, "sched_process_free { pid: 40 }")),
		    PACKET("timestamp: 9000 process_tree { processes { pid: 40 ppid: 2 cmdline: "
			   "'sleeper' } }"));
	assert_json(report_json(""), "processes",
		    "[{'name': 'builder', 'cpu_ns': 500}, {'name': 'sleeper', 'cpu_ns': 0}]");
}

TEST(a_browsers_types_stand_in_for_names)
{
	write_trace(PACKET("process_descriptor { pid: 5 chrome_process_type: PROCESS_GPU }"),
		    PACKET("timestamp: 1 thread_descriptor { pid: 5 tid: 6 chrome_thread_type: "
			   "CHROME_THREAD_IO }"),
		    PACKET("timestamp: 5 track_event { name: 'fetch' legacy_event { phase: 84 "
			   "unscoped_id: 9 } }"));
	ck_assert_str_eq(dump_text(""), "0.000000000 - 5 6 ChromeIOThread instant name=fetch\n");
	assert_json(report_json(""), "processes/0/name", "'Gpu'");
}

TEST(a_translation_table_may_follow_its_slices)
{
	write_trace(ON_CPU(0, MARKER(100, 7, "I|7|a")), BEGIN(100, 1, "a"), END(200, 1));
	append_packet("\\222\\005\\015\\042\\013\\012\\011\\012\\001a\\022\\004load", 16);
	assert_json(report_json(""), "slices", "[{'name': 'load', 'count': 2}]");
}

TEST(integer_counters_keep_every_digit)
{
	write_trace(
		ON_CPU(0, MARKER(100, 7, "C|7|id|512345678900030303"),
		       MARKER(101, 7, "C|7|id|512345678900030302")),
		DESCRIBE(1, "name: 'sum' counter { is_incremental: true }"),
		TRACK_EVENT(100, 1, "type: TYPE_COUNTER counter_value: 512345678900030303"),
		PACKET("timestamp: 100 sys_stats { meminfo { key: MEMINFO_MEM_TOTAL value: 9 } }"));
	assert_json(report_json(""), "counters",
		    "[{'min': 512345678900030302, 'max': 512345678900030303, 'last': "
		    "512345678900030302}, {'last': 512345678900030303}, {'unit': 'kB'}]");
	assert_contains(dump_text(""), "name=sum value=512345678900030303");
}

static const char *calls(void)
{
	return shell_ok("tracetap dump t.pftrace | sed -n 's/.* call=//p' | tr '\\n' ' '");
}

TEST(an_exec_tells_the_numbering_of_system_calls)
{
	write_trace(LINUX("6.1"),
		    ON_CPU(0, ENTER(1, 7, 59, "140737488347136"), LEAVE(2, 7, 11),
			   ENTER(3, 7, 20, "0"), LEAVE(4, 7, 20), ENTER(5, 7, 11, "0"),
			   LEAVE(6, 7, 59), ENTER(7, 7, 20, "0")));
	ck_assert_str_eq(calls(), "execve execve getpid getpid execve execve writev ");
	assert_contains(report_text("--wide"), "thread 7 is taken for a 32-bit program");
}

TEST(arguments_tell_the_numbering_of_system_calls)
{
	write_trace(LINUX("6.1"),
		    ON_CPU(0, ENTER(1, 7, 4, "1, 4289000000"), LEAVE(2, 7, 4),
			   ENTER(3, 8, 4, "4294967196"), ENTER(4, 9, 4, "140737488347136"),
			   ENTER(5, 9, 4, "4289000000")));
	ck_assert_str_eq(calls(), "write write stat stat stat ");
}

TEST(an_unclear_numbering_is_said)
{
	const char *call = ENTER(1, 7, 20, "1");

	write_trace(LINUX("6.1"), ON_CPU(0, call, call, call, call, call, call, call, call, call));
	assert_contains(report_text("--wide"), "thread 7 may be a 32-bit program");
}
