/* The report's figures against those of Perfetto's trace processor, on real recordings. */
#include <signal.h>
#include <sys/stat.h>

#include "tests/live/browser.h"
#include "tests/report/fixture.h"
#include "tests/sdk/recorder.h"

#define KERNEL_SOURCES                                                                      \
	"data_sources { config { name: 'linux.ftrace' ftrace_config { instance_name: '%s' " \
	"buffer_size_kb: 8192 compact_sched { enabled: %s } "                               \
	"ftrace_events: 'sched/sched_switch' ftrace_events: 'sched/sched_waking' "          \
	"ftrace_events: 'task/task_newtask' ftrace_events: 'task/task_rename' "             \
	"ftrace_events: 'sched/sched_process_free' ftrace_events: 'ftrace/print' } } } "    \
	"data_sources { config { name: 'linux.process_stats' } } "

/* Threads, short-lived processes, waits for the disk, markers and track events. */
#define WORKLOAD                                                                        \
	"echo $$ >root; pipeline & for i in $(seq 20); do "                             \
	"echo \"B|$$|outer\" >&3; echo \"S|$$|job|$i\" >&3; sleep 0.001 & "             \
	"echo \"B|$$|inner\" >&3; echo $i | dd of=data conv=fsync; echo \"E|$$\" >&3; " \
	"echo E >&3; echo \"F|$$|job|$i\" >&3; done; wait"

#define FAMILY                                                                               \
	"with recursive family(upid) as (select upid from process where pid = %d union "     \
	"select p.upid from process p join family f on p.parent_upid = f.upid), "            \
	"states as (select * from thread_state join thread using (utid) join process using " \
	"(upid) where upid in family and dur >= 0) "

#define DURATIONS \
	"count(*), sum(dur), round(percentile(dur, 50)), round(percentile(dur, 99)), max(dur)"

static const char *const duration_keys[] = {
	"count", "total_ns", "p50_ns", "p99_ns", "max_ns", NULL
};

/* The first of an object's numbers that differs from those of a CSV row, or NULL. */
static const char *first_difference(json_t *object, const char *const *keys, const char *row)
{
	for (; *keys; keys++) {
		char *end;
		double expected = strtod(row, &end);
		double found = (double)number_at(object, *keys);

		if (end == row || found < expected * 0.999 - 1 || found > expected * 1.001 + 1)
			return *keys;
		row = end + (*end == ',');
	}
	return NULL;
}

static void assert_agree(json_t *object, const char *const *keys, const char *row)
{
	const char *key = first_difference(object, keys, row);

	if (key)
		ck_abort_msg("%s is %lld, unlike in: %.*s", key, (long long)number_at(object, key),
			     (int)strcspn(row, "\n"), row);
}

static const char *next_row(const char *row)
{
	row += strcspn(row, "\n");
	return row + strspn(row, "\n");
}

static void compare_processes(json_t *report, int root, size_t may_differ)
{
	static const char *const keys[] = { "cpu_ns", "wait_ns", "uninterruptible_ns", NULL };
	json_t *processes = json_at(report, "processes");
	size_t count = 0, differing = 0;

	for (const char *row = trace_query(
		     TRACE, test_format(FAMILY "select pid, sum(dur * (state = 'Running')), "
					       "sum(dur * (state in ('R', 'R+'))), "
					       "sum(dur * (state = 'D')) from states group by upid",
					root));
	     *row; row = next_row(row), count++) {
		json_t *process = json_entry(processes, "pid", test_format("%d", atoi(row)));
		const char *figures = strchr(row, ',') + 1;

		if (first_difference(process, keys, figures) && ++differing > may_differ)
			assert_agree(process, keys, figures);
	}
	ck_assert_uint_eq(count, json_array_size(processes));
}

static void compare_latencies(json_t *report, int root)
{
	assert_agree(json_at(report, "wakeups"), duration_keys,
		     trace_query(TRACE,
				 test_format(FAMILY "select " DURATIONS " from states "
						    "where state = 'R' and waker_utid is not null",
					     root)));
}

/* Every name that the trace processor has among the slices that `condition` picks. */
static size_t compare_slices(json_t *report, const char *condition)
{
	json_t *slices = json_at(report, "slices");
	size_t count = 0;

	for (const char *row = trace_query(
		     TRACE, test_format("select name, " DURATIONS " from slice where dur >= 0 and "
					"name not glob '*[\"'']*' and %s group by name",
					condition));
	     *row; row = next_row(row), count++) {
		int size = (int)(strchr(row + 1, '"') - row) + 1;

		assert_agree(json_entry(slices, "name", test_format("%.*s", size, row)),
			     duration_keys, row + size + 1);
	}
	return count;
}

static json_t *report_of(const char *options)
{
	shell_ok("ln -sf " TRACE " t.pftrace");
	return report_json(options);
}

static void record_workload(int kind, bool is_compact)
{
	const char *name = test_format("report-test-%d", getpid());
	const char *instance = test_format(TEST_TRACEFS "/instances/%s", name);
	struct job probes = { 0 };

	if (kind == TRACED) {
		test_need_program("traced_probes");
		traced_start();
		probes = job_start("traced_probes");
		test_wait_until(strstr(shell_ok("perfetto --query"), "linux.ftrace"));
	}
	ck_assert_int_eq(mkdir(instance, 0700), 0);
	test_write_file("workload", WORKLOAD);
	recorder_run(kind,
		     test_format("flush_timeout_ms: 60000 compression_type: "
				 "COMPRESSION_TYPE_DEFLATE " KERNEL_SOURCES TRACK_EVENTS,
				 name, is_compact ? "true" : "false"),
		     test_format("sh workload 3>%s/trace_marker", instance));
	if (kind == TRACED) {
		kill(probes.pid, SIGTERM);
		job_wait(&probes);
	}
	rmdir(instance);
}

TEST_LOOP(figures_agree_with_the_trace_processor, 4)
{
	test_need_kernel();
	record_workload(_i % 2 ? TRACED : TRACETAP, _i < 2);

	int root = atoi(test_read_file("root", NULL));
	json_t *report = report_of(test_format("--pid %d --children", root));
	ck_assert_int_ge(number_at(report, "tree/process_count"), 60);
	assert_json(json_entry(json_at(report, "commands"), "name", "'dd'"), "count", "20");
	assert_json(json_entry(json_at(report, "slices"), "name", "'inner'"), "count", "20");
	/* The trace processor counts the waits across a switch that the kernel left out. */
	bool has_gaps = number_at(report, "trust/missing_switches");
	compare_processes(report, root, has_gaps ? number_at(report, "tree/process_count") / 2 : 0);
	if (!has_gaps)
		compare_latencies(report, root);
	ck_assert_uint_ge(compare_slices(report, "1"), 5);
}

static bool has_measured_enough(int kind)
{
	shell_ok("sleep 0.5; %s", kind == TRACED ? "perfetto --clone-by-name browser -o snapshot"
						 : "tracetap snapshot -o snapshot");
	return atoi(shell_ok("tracetap dump snapshot | grep 'slice_end.* name=lap ' | wc -l")) >=
	       10;
}

TEST_BOTH(slices_of_chromium_agree)
{
	test_need_program("chromium");

	struct recorder recorder = recorder_start(
		_i, "unique_session_name: 'browser' flush_timeout_ms: 60000 "
		    "data_source_stop_timeout_ms: 60000 "
		    "data_sources { config { name: 'track_event' track_event_config { "
		    "disabled_categories: '*' enabled_categories: 'blink.user_timing' "
		    "enabled_categories: 'toplevel' enabled_categories: 'loading' "
		    "enabled_categories: 'navigation' enabled_categories: '__metadata' } } }");
	struct job browser = browser_start(
		"<script>setInterval(() => { performance.mark('start'); "
		"setTimeout(() => performance.measure('lap', 'start'), 9); }, 50);</script>");
	while (!has_measured_enough(_i))
		continue;
	recorder_stop(&recorder);
	kill(browser.pid, SIGTERM);
	job_wait(&browser);

	json_t *report = report_of("");
	assert_json(report, "trust/skipped_packets", "0");
	ck_assert_uint_ge(compare_slices(report, "1"), 10);
}

TEST(record_ends_with_a_report_on_the_command)
{
	test_need_kernel();

	const char *text =
		shell_ok("tracetap -o t.pftrace --report -- sh -c 'sleep 0.3; sleep 0; true'");
	assert_contains(text, "CPU load");
	assert_contains(text, "Wake-up latency");
	assert_contains(text, ", in 3 processes");
	assert_contains(json_string_value(json_at(report_json(""), "tree/steps/0/name")), "sleep");
	ck_assert_int_ge(number_at(report_json(""), "tree/steps/0/lived_ns"), 300000000);
}

TEST(only_the_traced_command_has_times)
{
	test_need_kernel();
	shell_ok("tracetap -o t.pftrace --only-command -- sh -c 'sleep 0.1; true'");

	json_t *report = report_json("");
	ck_assert_int_gt(number_at(report, "processes/1/cpu_ns"), 0);
	ck_assert_int_eq(number_at(report, "processes/2/cpu_ns"), 0);
	assert_json(report, "tree/other_cpu_ns", "null");
}
