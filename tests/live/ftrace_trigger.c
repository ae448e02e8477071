/* --trigger-on: the kernel's filter decides, and the kernel wakes the recording. */
#include <signal.h>
#include <unistd.h>

#include "ftrace/source.h"
#include "tests/live/ftrace_support.h"
#include "tests/support/rig.h"

static const char *fired;

static void remember_trigger(struct source_host *host, const struct trigger_request *request)
{
	(void)host;
	ck_assert(request->from_kernel);
	ck_assert_msg(!fired, "%s follows %s", request->name, fired);
	fired = test_format("%s", request->name);
}

/* No timer would drain within the test's time limit, so only the kernel can wake the loop. */
static void start_with_triggers(struct rig *rig, char **requests, size_t count)
{
	static FtraceConfig ftrace = FTRACE_CONFIG__INIT;
	static DataSourceConfig config = DATA_SOURCE_CONFIG__INIT;

	test_need_kernel();
	ftrace.drain_period_ms = 60000;
	config.ftrace_config = &ftrace;
	rig_init(rig, &ftrace_source_type, &config, 8 * MIB);
	rig->host.trigger = remember_trigger;
	rig->options.trigger_on = requests;
	rig->options.trigger_on_count = count;
	assert_ok(rig_start(rig), rig->err);
}

static void await_trigger(struct rig *rig, const char *name)
{
	while (!fired)
		loop_turn(rig->env.loop);
	ck_assert_str_eq(fired, name);
	fired = NULL;
}

TEST(a_matching_event_triggers_and_is_in_the_trace)
{
	char *requests[] = {
		test_format("signal/signal_generate:sig == %d && pid == %d", SIGURG, getpid()),
		test_format("oom_score_adj_update:pid == %d", getpid()),
	};
	struct rig rig;

	start_with_triggers(&rig, requests, 2);
	kill(getpid(), SIGWINCH);
	rig_run_for(&rig, 20);
	ck_assert_ptr_null(fired);
	kill(getpid(), SIGURG);
	await_trigger(&rig, requests[0]);
	test_write_file("/proc/self/oom_score_adj", "5");
	await_trigger(&rig, requests[1]);
	rig_stop(&rig);
	ck_assert_uint_eq(trace_count_events(rig_trace(&rig, NULL)), 2);
	rig_finish(&rig);
}

TEST(a_matching_marker_triggers_and_others_are_still_recorded)
{
	char *requests[] = { test_format("print:buf ~ \"I|%d|*\" && buf ~ \"*slow frame*\"",
					 getpid()) };
	struct rig rig;

	test_need_kernel();
	const char *before = ftrace_settings(".");
	start_with_triggers(&rig, requests, 1);
	for (int round = 0; round < 2; round++) {
		ftrace_write_markers("fine", 5);
		rig_run_for(&rig, 20);
		ck_assert_ptr_null(fired);
		ftrace_write_markers("slow frame", 1);
		await_trigger(&rig, requests[0]);
	}
	rig_stop(&rig);

	const struct trace_file *trace = rig_trace(&rig, NULL);
	ck_assert_uint_eq(ftrace_count_markers(trace, "fine"), 10);
	ck_assert_uint_eq(ftrace_count_markers(trace, "slow frame"), 2);
	ck_assert_str_eq(rig_notes(&rig), "");
	rig_finish(&rig);
	ck_assert_str_eq(ftrace_settings("."), before);
}

TEST_LOOP(a_bad_filter_is_refused_with_the_kernels_reason, 2)
{
	test_need_kernel();
	struct outcome outcome = ftrace_try(test_format("--trigger-on '%s:nonesuch == 1'",
							_i ? "ftrace/print" : "sched_switch"),
					    "");

	ck_assert_int_eq(outcome.status, 1);
	/* Older kernels give no reason for a trigger's filter. Then no other error's may show. */
	if (!_i || !strstr(outcome.err, "the kernel refuses the filter: Invalid argument;"))
		assert_contains(outcome.err, "the kernel refuses the filter: Field not found");
	ck_assert_int_ne(access("try.pftrace", F_OK), 0);
}

TEST_LOOP(the_snapshot_holds_the_event_and_what_led_up_to_it, 2)
{
	const char *request =
		_i ? test_format("ftrace/print:buf ~ \"I|%d|ftrace-test spike*\"", getpid())
		   : test_format("signal/signal_generate:sig == %d && pid == %d", SIGURG, getpid());
	const char *snapshot = FTRACE_TRACE ".0";

	test_need_kernel();
	test_write_file("config.pbtxt",
			test_format("buffers { size_kb: 65536 } %s",
				    ftrace_config(test_format(
					    FTRACE_CALLS "drain_period_ms: 60000 tids_to_trace: %d",
					    getpid()))));
	struct job recording =
		recording_start("-c config.pbtxt -o " FTRACE_TRACE " --trigger-on '%s'", request);

	kill(getpid(), SIGWINCH);
	ftrace_write_markers("calm", 1);
	shell_ok("tracetap flush %d", recording.pid);
	ck_assert_int_ne(access(snapshot, F_OK), 0);
	ftrace_make_calls(10);
	kill(getpid(), SIGURG);
	ftrace_write_markers("spike", 1);
	test_wait_until(access(snapshot, F_OK) == 0);
	recording_stop(&recording);

	const struct trace_file *trace = trace_load(snapshot);
	ck_assert_uint_eq(ftrace_count_calls(trace, -1, getpid()), 20);
	if (_i)
		ck_assert_uint_eq(ftrace_count_markers(trace, "spike"), 1);
	else
		ck_assert_uint_eq(trace_count_events(trace), 21);
	trace_assert_imports_cleanly(snapshot);
}
