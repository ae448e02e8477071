/* The fields of PerfEventConfig. */
#include <unistd.h>

#include "tests/live/stacks_support.h"

static const char *config_of(const char *settings)
{
	return test_format(
		"buffers { size_kb: 16384 }"
		"data_sources { config { name: 'linux.process_stats' } }"
		"data_sources { config { name: 'linux.perf' perf_event_config { %s } } }",
		settings);
}

static struct outcome record(const char *settings, const char *command)
{
	test_need_kernel();
	test_write_file("config.pbtxt", config_of(settings));
	shell_ok("ln -sf \"$(command -v stack_actor)\" chosen%d", getpid());
	return shell("tracetap -c config.pbtxt -o " TRACE " %s", command);
}

static const char *own_actor(const char *scene)
{
	return test_format("./chosen%d %s", getpid(), scene);
}

TEST(a_scope_picks_programs_by_their_first_argument)
{
	test_need_unwinder();

	const char *settings = test_format("timebase { frequency: 1000 } callstack_sampling { "
					   "scope { target_cmdline: 'ch*n%d' } }",
					   getpid());
	const char *command =
		test_format("-- sh -c 'stack_actor spin 50; %s'", own_actor("spin 100"));
	ck_assert_int_eq(record(settings, command).status, 0);

	const char *lines = folded(TRACE, "cpu");
	ck_assert_int_gt(weight_of(lines, "^chosen.*;spin_leaf$"), 20);
	ck_assert_int_eq(weight_of(lines, "^stack_actor"), 0);
	ck_assert_str_eq(
		trace_report(TRACE, "[.functions.cpu.functions[].file] | index(\"kernel\")"),
		"null");
}

TEST(short_processes_are_named_without_ftrace)
{
	ck_assert_int_eq(
		record("timebase { frequency: 2000 } callstack_sampling { kernel_frames: true }",
		       "--only-command -- sh -c 'for i in 1 2 3 4 5; do stack_actor spin 5; done'")
			.status,
		0);
	ck_assert_int_eq(weight_of(folded(TRACE, "cpu"), "^[0-9]+;"), 0);
	ck_assert_int_gt(weight_of(folded(TRACE, "cpu"), "^stack_actor;"), 20);
}

TEST(an_exclusion_wins)
{
	const char *settings =
		"timebase { frequency: 1000 } callstack_sampling { kernel_frames: true"
		" scope { target_cmdline: '*' exclude_cmdline: 'chosen*' } }";
	const char *command = test_format("--only-command -- sh -c 'stack_actor spin 100; %s'",
					  own_actor("spin 50"));

	ck_assert_int_eq(record(settings, command).status, 0);
	ck_assert_int_gt(weight_of(folded(TRACE, "cpu"), "^stack_actor"), 20);
	ck_assert_int_eq(weight_of(folded(TRACE, "cpu"), "^chosen.*spin"), 0);
}

TEST(a_filtered_tracepoint_is_a_timebase_and_followers_count_along)
{
	test_need_unwinder();
	ck_assert_int_eq(
		record("timebase { period: 1 tracepoint { name: 'sched:sched_switch'"
		       " filter: 'prev_state & 1' } }"
		       "followers { counter: SW_PAGE_FAULTS } followers { counter: SW_CPU_CLOCK }"
		       "callstack_sampling { kernel_frames: true }",
		       "--only-command -- stack_actor serve 5")
			.status,
		0);

	long long count =
		weight_of(folded(TRACE, "sched:sched_switch"), ";serve;handle_request;sleep_leaf;");
	ck_assert(count >= 1 && count <= 5);
	ck_assert_str_eq(
		trace_dump(TRACE,
			   "map(select(.event == \"sample\").fields.followers | length) | unique"),
		"[2]");
	ck_assert_str_eq(trace_report(TRACE, ".functions | [.cpu, .events[0].timebase]"),
			 "[null,\"sched:sched_switch\"]");
	ck_assert_str_eq(trace_query(TRACE, "select count(distinct name) from perf_counter_track"),
			 "3\n");
	trace_assert_imports_cleanly(TRACE);
}

TEST(counters_are_polled_on_the_chosen_cpu)
{
	ck_assert_int_eq(
		record("timebase { poll_period_ms: 20 counter: SW_CPU_CLOCK } target_cpu: 0",
		       "-t 300ms")
			.status,
		0);
	ck_assert_str_eq(trace_dump(TRACE,
				    "map(select(.event == \"sample\")) | [(map(.cpu) | unique),"
				    " length > 1, .[-1].fields.count > .[0].fields.count]"),
			 "[[0],true,true]");
	trace_assert_imports_cleanly(TRACE);
}

TEST_LOOP(frame_pointers_and_skipping_can_be_asked_for, 3)
{
	static const char *const modes[] = { "UNWIND_SKIP", "UNWIND_FRAME_POINTER",
					     "UNWIND_KERNEL_FRAME_POINTER" };
	const char *settings = test_format("timebase { frequency: 1000 } callstack_sampling { "
					   "kernel_frames: true user_frames: %s }",
					   modes[_i]);

	ck_assert_int_eq(record(settings, "--only-command -- stack_actor spin 100").status, 0);

	/* Without user frames, there may be no stack at all. */
	const char *lines = shell("tracetap report --folded cpu " TRACE).out;
	ck_assert_int_eq(weight_of(lines, ";spin_leaf") > 0, _i > 0);
	ck_assert_int_eq(weight_of(lines, ";_start;.*;main;spin_outer;spin_leaf"), 0);
	ck_assert_str_eq(trace_dump(TRACE, "any(.event == \"sample\")"), "true");
}

TEST(an_absent_counter_is_named_and_the_rest_is_recorded)
{
	struct outcome outcome =
		record("timebase { frequency: 200 } followers { raw_event { pmu_name: 'nosuch' } }"
		       "followers { tracepoint { name: 'no/such' } } followers { raw_event { type: "
		       "4711 } }",
		       "--strict -- stack_actor spin 100");

	ck_assert_int_eq(outcome.status, 3);
	assert_contains(outcome.err, "the PMU 'nosuch' is absent");
	assert_contains(outcome.err, "tracepoint no/such is absent");
	assert_contains(outcome.err, "of type 4711 is absent");
	ck_assert_str_eq(trace_dump(TRACE, "any(.event == \"sample\")"), "true");

	outcome = record("timebase { raw_event { type: 4711 } }", "-t 100ms");
	ck_assert_int_eq(outcome.status, 1);
	assert_contains(outcome.err, "nothing is left to record");
}

TEST(contradictions_are_refused)
{
	static const char *const cases[][2] = {
		{ "timebase { frequency: 10 period: 10 }", "only one of frequency" },
		{ "timebase { counter: SW_CPU_CLOCK tracepoint { name: 'a/b' } }",
		  "only one of counter" },
		{ "timebase { tracepoint { name: '../x' } }", "GROUP/NAME" },
		{ "timebase { period: 1 tracepoint { name: 'sched/sched_switch' filter: 'no == 1' "
		  "} }",
		  "refuses the filter" },
		{ "timebase { poll_period_ms: 10 } callstack_sampling {}", "takes no stacks" },
		{ "timebase { counter: SW_CONTEXT_SWITCHES name: 'blocked' }", "needs period: 1" },
		{ "ring_buffer_pages: 3", "power of two" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct outcome outcome = record(cases[i][0], "-t 50ms");

		ck_assert_int_eq(outcome.status, 1);
		assert_contains(outcome.err, cases[i][1]);
	}
}
