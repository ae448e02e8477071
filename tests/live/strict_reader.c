/* A decoder that knows only Perfetto's schema takes whatever the options add to a trace. */
#include "tests/support/shell.h"
#include "tests/support/test.h"
#include "tests/support/trace_file.h"

static const char *const options[] = {
	"",
	"--lazy --exclude sched/sched_waking --filter 'sched/sched_switch:prev_pid > 0'",
	"--explain",
	"--profile --stacks --persistent absent kmem/*",
};

TEST_LOOP(a_trace_has_only_perfettos_fields_and_extensions, ARRAY_SIZE(options))
{
	const char *decoder = test_shared_path("tools/pftrace.py");

	test_need_kernel();
	test_need_program("python3");
	shell_ok("set -f; tracetap -o t --only-command %s -- sleep 0.05", options[_i]);
	assert_contains(shell_ok("python3 '%s' t", decoder), "\"trace_config\": 1");
}
