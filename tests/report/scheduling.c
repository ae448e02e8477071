#include "tests/report/fixture.h"
#include "tests/report/simulation.h"

/* 10 runs, sleeps in D, is woken by 20, and waits for 20 to give way. */
#define TWO_THREADS                                                                                \
	LINUX("6.1.0"),                                                                            \
		ON_CPU(0, SWITCH(1000, 0, 0, 10), SWITCH(2000, 10, 2, 20), WAKE(2500, 20, 10),     \
		       SWITCH(4000, 20, 256, 10), SWITCH(4500, 10, 1, 20), SWITCH(5000, 20, 1, 0), \
		       SWITCH(7000, 0, 0, 30)),                                                    \
		PROCESS(10, 1, "'/bin/first', '-x'"), PROCESS(20, 1, "'second'"),                  \
		PROCESS(30, 1, "'third'")

TEST(times_of_processes)
{
	write_trace(TWO_THREADS);

	json_t *report = report_json("");
	assert_json(report, "trace", "{'start_ts': 1000, 'duration_ns': 6000, 'events': 7}");
	assert_json(report, "processes",
		    "[{'pid': 20, 'name': 'second', 'cpu_ns': 2500, 'wait_ns': 500},"
		    " {'pid': 10, 'name': '/bin/first', 'cmdline': '/bin/first -x', 'ppid': 1,"
		    "  'cpu_ns': 1500, 'wait_ns': 1500, 'uninterruptible_ns': 500},"
		    " {'pid': 30, 'cpu_ns': 0}]");
	assert_json(report, "trust", "{'complete': true, 'problems': [], 'warnings': []}");
}

TEST(worst_wakeup_says_what_held_the_cpu)
{
	write_trace(TWO_THREADS);
	assert_json(
		report_json(""), "wakeups",
		"{'count': 1, 'p50_ns': 1500, 'p99_ns': 1500,"
		" 'histogram': [{'from_ns': 1000, 'to_ns': 3000, 'count': 1}],"
		" 'worst': [{'latency_ns': 1500, 'time_ns': 1500, 'cpu': 0, 'thread': {'tid': 10},"
		"            'waker': {'tid': 20}, 'held_by': {'name': 't20'}, 'held_ns': 1500}]}");
	assert_contains(report_text(""), "t10 10  t20 20 (100%)");
}

TEST(load_and_queue_over_time)
{
	write_trace(TWO_THREADS);

	json_t *load = json_at(report_json(""), "load");
	assert_json(load, "cpus", "[{'cpu': 0, 'busy_ns': 4000, 'known_ns': 6000}]");
	for (int i = 0; i < 60; i++) {
		ck_assert_int_eq(number_at(load, test_format("cpus/0/load/%d", i)), i < 40);
		ck_assert_int_eq(number_at(load, test_format("waiting/%d", i)), i >= 15 && i < 35);
	}
	assert_contains(report_text(""),
			"███····················   67%\n  waiting   ···············█");
}

TEST(period_cuts_the_times)
{
	write_trace(TWO_THREADS);

	json_t *report = report_json("--from 0.5us --to -3.5us");
	assert_json(report, "focus", "{'from_ns': 500, 'to_ns': 2500}");
	assert_json(report, "processes",
		    "[{'pid': 20, 'cpu_ns': 1500, 'wait_ns': 0},"
		    " {'pid': 10, 'cpu_ns': 500, 'wait_ns': 1000}, {'pid': 30}]");
	assert_json(report_json("--from 2us"), "wakeups/count", "0");
}

TEST(pid_narrows_every_section)
{
	write_trace(TWO_THREADS);

	json_t *report = report_json("--pid 20");
	assert_json(report, "processes", "[{'pid': 20, 'cpu_ns': 2500}]");
	assert_json(report, "load/cpus/0/busy_ns", "2500");
	assert_json(report, "wakeups/count", "0");
	assert_json(report_json("--pid 10,30"), "processes", "[{'pid': 10}, {'pid': 30}]");
}

TEST(top_cuts_tables_but_not_the_json_list_of_processes)
{
	write_trace(TWO_THREADS);
	assert_contains(report_text("--top 1"), "Processes: top 1 of 2 by CPU time");
	assert_lacks(report_text("--top 1"), "first");

	json_t *report = report_json("--top 1");
	ck_assert_uint_eq(json_array_size(json_at(report, "processes")), 3);
	ck_assert_uint_eq(json_array_size(json_at(report, "events")), 1);
}

TEST(threads_count_for_a_process_that_is_named_last)
{
	write_trace(ON_CPU(0, SWITCH(100, 0, 0, 11), SWITCH(300, 11, 1, 10), SWITCH(400, 10, 1, 0)),
		    PROCESS(10, 1, "'server'"), THREAD(11, 10));
	assert_json(report_json("--pid 10"), "processes", "[{'threads': 2, 'cpu_ns': 300}]");
	assert_contains(dump_text("--pid 10"), "0.000000200 0 10 11 t11 sched_switch");
	assert_contains(shell("tracetap report --pid 11 t.pftrace").err,
			"11 is a thread of process 10; use --pid 10");
}

TEST(reused_pid_is_another_process)
{
	write_trace(ON_CPU(0, FORK(100, 5, 10), SWITCH(100, 5, 1, 10), RENAME(110, 10, "old"),
			   SWITCH(400, 10, 16, 5), FORK(500, 5, 10), SWITCH(500, 5, 1, 10),
			   RENAME(510, 10, "new"), SWITCH(700, 10, 16, 0)));
	assert_json(report_json("--pid 10"), "processes",
		    "[{'name': 'old', 'cpu_ns': 300, 'start_ns': 0, 'end_ns': 300},"
		    " {'name': 'new', 'cpu_ns': 200, 'lived_ns': 200}]");
}

TEST(pids_that_linux_cannot_give_are_told_apart_too)
{
	write_trace(ON_CPU(0, SWITCH(100, 0, 0, 4194303), SWITCH(200, 4194303, 1, 4194304),
			   SWITCH(400, 4194304, 1, 2147483647), SWITCH(700, 2147483647, 1, 4194304),
			   SWITCH(1100, 4194304, 16, 5), FORK(1100, 5, 4194304),
			   SWITCH(1100, 5, 1, 4194304), SWITCH(1150, 4194304, 1, 0)));
	assert_json(
		report_json(""), "processes",
		"[{'pid': 4194304, 'cpu_ns': 600}, {'pid': 2147483647, 'cpu_ns': 300},"
		" {'pid': 4194303, 'cpu_ns': 100}, {'pid': 4194304, 'cpu_ns': 50}, {'pid': 5}]");
}

/* Bundles overlap, are out of order within, and share times. Each event's tid is its place. */
TEST_LOOP(events_come_by_time_and_then_by_their_place_in_the_file, 4)
{
	uint64_t seed = (uint64_t)_i;
	const char *text = "";
	int count = 0;

	for (unsigned bundle = 0; bundle < 40; bundle++) {
		uint64_t start = 1 + test_random(&seed) % (1 + 100 * (unsigned)_i);

		text = test_format("%s packet { ftrace_events { cpu: %u", text, bundle % 5);
		for (uint64_t left = 1 + test_random(&seed) % 8; left; left--)
			text = test_format("%s event { timestamp: %d pid: %d print {} }", text,
					   (int)(start + test_random(&seed) % 10), ++count);
		text = test_format("%s } }", text);
	}
	write_trace(text);
	ck_assert_int_eq(atoi(shell_ok("tracetap dump t.pftrace >d && "
				       "LC_ALL=C sort -cu -k1,1n -k4,4n d && wc -l <d")),
			 count);
}

/* make (5) runs cc (10), whose second thread runs as (12); then cc again (13). 99 is a stranger. */
#define BUILD                                                                                  \
	ON_CPU(0, SWITCH(0, 0, 0, 5), FORK(100, 5, 10), SWITCH(100, 5, 1, 10),                 \
	       RENAME(100, 10, "cc"), CLONE(200, 10, 11), SWITCH(200, 10, 1, 11),              \
	       FORK(300, 11, 12), SWITCH(300, 11, 16, 12), RENAME(300, 12, "as")),             \
		ON_CPU(0, SWITCH(700, 12, 16, 10), SWITCH(800, 10, 16, 5), FORK(900, 5, 13),   \
		       SWITCH(900, 5, 1, 99), SWITCH(1400, 99, 1, 13), RENAME(1400, 13, "cc"), \
		       SWITCH(1500, 13, 16, 0), SWITCH(2000, 0, 0, 5)),                        \
		PROCESS(5, 1, "'make'"), PROCESS(99, 1, "'backup'")

TEST(short_lived_processes_are_grouped)
{
	write_trace(BUILD);
	assert_json(report_json(""), "commands",
		    "[{'name': 'cc', 'count': 2, 'cpu_ns': 400, 'wait_ns': 500, 'longest_ns': 700},"
		    " {'name': 'as', 'count': 1, 'cpu_ns': 400}]");
}

TEST(recorded_command_gets_a_section)
{
	write_trace(BUILD);
	assert_json(report_json(""), "tree", "null");
	write_trace(BUILD, ATTRIBUTE("tracetap.command_pid", "long_value: 5"));
	assert_json(report_json(""), "tree",
		    "{'root': {'pid': 5}, 'process_count': 4, 'cpu_ns': 1000, 'wait_ns': 500,"
		    " 'other_cpu_ns': 500, 'idle_ns': 500,"
		    " 'steps': [{'pid': 13, 'lived_ns': 600}, {'pid': 12, 'ppid': 10}]}");
	assert_contains(report_text(""), "Command: make 5, in 4 processes");
	assert_contains(report_text(""),
			"It had 50% of the CPUs, other processes had 25%, and 25%");
}

TEST(children_follows_descendants)
{
	write_trace(BUILD);

	json_t *report = report_json("--pid 10 --children");
	assert_json(report, "processes", "[{'pid': 12}, {'pid': 10}]");
	assert_json(report, "tree", "{'process_count': 2, 'cpu_ns': 700}");
	assert_contains(dump_text("--pid 10 --children"), "newcomm=as");
	assert_lacks(dump_text("--pid 10"), "newcomm=as");
}

TEST(circle_of_parents_ends)
{
	write_trace(PROCESS(1, 2, "'a'"), PROCESS(2, 1, "'b'"), PROCESS(3, 4, "'c'"),
		    PROCESS(4, 3, "'d'"));
	assert_json(report_json("--pid 3 --children"), "processes", "[{'pid': 3}, {'pid': 4}]");
}

TEST(pid_filter_gives_others_no_times)
{
	write_trace(BUILD, ATTRIBUTE("tracetap.traced_pids", "string_value: '5'"));

	json_t *report = report_json("");
	assert_json(json_entry(json_at(report, "processes"), "pid", "99"), "cpu_ns", "0");
	assert_json(json_entry(json_at(report, "processes"), "pid", "12"), "cpu_ns", "400");
	assert_json(report, "load/cpus/0", "{'busy_ns': 1000, 'known_ns': 2000}");
	assert_contains(report_text(""), "recorded with a pid filter");
}

TEST(what_never_leaves_its_state_is_mentioned)
{
	write_trace(ON_CPU(0, SWITCH(0, 0, 0, 10), SWITCH(1000, 10, 2, 20)),
		    ON_CPU(1, SWITCH(9000, 0, 0, 30)));
	assert_contains(report_text(""), "still running at the end: t20 20 for 8.00 us");
	assert_contains(report_text(""), "still in D state at the end: t10 10 for 8.00 us");
}

TEST(state_codes_follow_the_kernel)
{
	/* 0x402 was an idle kernel thread before Linux 4.14, and 0x80 is since. */
	write_trace(LINUX("4.9.1"), ON_CPU(0, SWITCH(0, 10, 1026, 20), SWITCH(5, 20, 4096, 10)));
	assert_contains(dump_text(""), "prev_pid=10 prev_state=I ");
	assert_contains(dump_text(""), "prev_pid=20 prev_state=R+ ");
	assert_json(report_json("--pid 10"), "processes/0/uninterruptible_ns", "0");
	write_trace(LINUX("5.4.0"), ON_CPU(0, SWITCH(0, 10, 128, 20), SWITCH(5, 20, 256, 10)));
	assert_contains(dump_text(""), "prev_pid=10 prev_state=I ");
	assert_contains(dump_text(""), "prev_pid=20 prev_state=R+ ");
}

TEST(wrapped_ring_counts_from_where_all_cpus_have_data)
{
	write_trace(ON_CPU(0, "previous_bundle_end_timestamp: 50 ", SWITCH(100, 0, 0, 10),
			   SWITCH(600, 10, 1, 20), SWITCH(700, 20, 1, 10), SWITCH(900, 10, 1, 0)),
		    ON_CPU(1, "previous_bundle_end_timestamp: 500 ", SWITCH(550, 0, 0, 30)),
		    ATTRIBUTE("tracetap.events_overwritten", "long_value: 1234"));

	json_t *report = report_json("--pid 10");
	assert_json(report, "processes/0/cpu_ns", "200");
	assert_json(report, "trust",
		    "{'complete': true, 'all_cpus_from_ns': 400, 'events_overwritten': 1234}");
	assert_contains(report_text(""), "the ring wrapped; older events overwritten: 1,234");
}

static int compare_times(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left;
	uint64_t b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

static void check_percentile(json_t *wakeups, const struct simulation *sim, unsigned percent)
{
	double position = (double)(sim->wakeups - 1) * percent / 100;
	const uint64_t *low = &sim->latencies[(size_t)position];
	double exact =
		(double)*low + (position - (double)(size_t)position) * (double)(low[1] - *low);

	ck_assert_double_eq_tol((double)number_at(wakeups, test_format("p%u_ns", percent)), exact,
				1 + exact / 1000);
}

static void check_process(json_t *process, const struct simulation *sim)
{
	unsigned first = (unsigned)number_at(process, "pid") - SIM_FIRST_TID + 1;
	struct sim_thread sum = { 0 };

	for (unsigned i = first; i < first + SIM_THREADS_PER_PROCESS; i++) {
		sum.cpu += sim->threads[i].cpu;
		sum.wait += sim->threads[i].wait;
		sum.uninterruptible += sim->threads[i].uninterruptible;
	}
	ck_assert_uint_eq(number_at(process, "cpu_ns"), sum.cpu);
	ck_assert_uint_eq(number_at(process, "wait_ns"), sum.wait);
	ck_assert_uint_eq(number_at(process, "uninterruptible_ns"), sum.uninterruptible);
}

TEST_LOOP(random_schedules_add_up, 14)
{
	uint64_t seed = (uint64_t)_i;
	struct simulation sim = { fopen("t.pftrace", "we"), seed, _i < 4 ? 500 : 20000 };

	sim.cpu_count = 1 + test_random(&seed) % 12;
	sim.thread_count = SIM_THREADS_PER_PROCESS * (1 + test_random(&seed) % 20);
	if (_i >= 12) {
		sim.cpu_count = 130;
		sim.thread_count = 10000;
	}
	sim.bundled = 1 + test_random(&seed) % SIM_MOST_BUNDLED;
	sim.is_compact = _i % 2;
	sim.latencies = test_keep(calloc(sim.event_count, sizeof(uint64_t)));
	sim_run(&sim);
	test_keep(sim.threads);
	ck_assert_int_eq(fclose(sim.out), 0);

	json_t *report = report_json("");
	json_t *processes = json_at(report, "processes");
	ck_assert_uint_eq(number_at(report, "trace/events"), sim.events);
	ck_assert_uint_eq(json_array_size(processes), sim.thread_count / SIM_THREADS_PER_PROCESS);
	for (size_t i = 0; i < json_array_size(processes); i++)
		check_process(json_array_get(processes, i), &sim);

	json_t *wakeups = json_at(report, "wakeups");
	qsort(sim.latencies, sim.wakeups, sizeof(uint64_t), compare_times);
	ck_assert_uint_eq(number_at(wakeups, "count"), sim.wakeups);
	check_percentile(wakeups, &sim, 50);
	check_percentile(wakeups, &sim, 99);
	for (unsigned i = 0; i < 10; i++)
		ck_assert_uint_eq(number_at(wakeups, test_format("worst/%u/latency_ns", i)),
				  sim.latencies[sim.wakeups - 1 - i]);
	ck_assert_uint_eq(atoi(shell_ok("tracetap dump t.pftrace >d && LC_ALL=C sort -snc d && "
					"grep -c sched_ d")),
			  sim.events);
}
