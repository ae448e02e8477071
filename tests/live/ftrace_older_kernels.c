/* A facility that an older kernel lacks costs only its feature. Here its file is hidden. */
#include <unistd.h>

#include "tests/live/ftrace_support.h"

#define SINCE_4_4 "options/event-fork options/function-fork buffer_percent error_log README"

TEST(without_event_fork_a_process_is_recorded_without_its_children)
{
	test_need_kernel();
	struct outcome outcome = shell("HIDDEN_FILES='" SINCE_4_4 "' older_kernel_tracetap "
				       "--only-command -o t sched_process_exec -- /bin/true");

	ck_assert_int_eq(outcome.status, 0);
	assert_contains(outcome.err, "needs Linux 4.7");
	assert_contains(shell_ok("tracetap dump t"), "/bin/true");
}

static struct outcome trigger_on_a_marker(const char *hidden)
{
	test_need_kernel();
	if (!ftrace_can_copy_markers())
		test_run_alone();
	return shell("HIDDEN_FILES='%s' older_kernel_tracetap -o t --trigger-on "
		     "'print:buf ~ \"older %d*\"' ftrace/print -- timeout 30 sh -c 'echo older %d "
		     ">" TEST_TRACEFS "/trace_marker; until %s; do sleep 0.05; done'",
		     hidden, getpid(), getpid(),
		     strstr(hidden, "trigger") ? "true" : "test -e t.0");
}

TEST(a_marker_trigger_needs_no_buffer_percent)
{
	ck_assert_int_eq(trigger_on_a_marker(SINCE_4_4).status, 0);
	ck_assert_uint_eq(trace_count_markers(trace_load("t.0"), test_format("older %d", getpid())),
			  1);
}

TEST(without_triggers_on_markers_the_cause_is_named_and_the_rest_recorded)
{
	struct outcome outcome = trigger_on_a_marker("events/ftrace/print/trigger");

	ck_assert_int_eq(outcome.status, 0);
	assert_contains(outcome.err, "Linux 4.18");
	assert_lacks(outcome.err, "filter");
}
