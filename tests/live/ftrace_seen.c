/* What linux.ftrace tells the other sources, on the real kernel. */
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "ftrace/source.h"
#include "tests/support/rig.h"
#include "tests/support/test.h"

static struct {
	pid_t child;
	bool is_forked, is_executed;
	uint64_t complete_until_ns;
} heard;

static void listen_to_seen(struct source_host *host, const struct seen *seen)
{
	(void)host;
	for (size_t i = 0; i < seen->change_count; i++) {
		const struct task_change *change = &seen->changes[i];

		heard.is_forked |= change->tid == heard.child && change->kind == TASK_NEW_PROCESS;
		heard.is_executed |= change->tid == heard.child && change->kind == TASK_EXECUTED;
	}
	if (seen->complete_until_ns) {
		ck_assert_uint_gt(seen->complete_until_ns, heard.complete_until_ns);
		heard.complete_until_ns = seen->complete_until_ns;
	}
}

TEST(a_flush_reports_every_task_change_before_it)
{
	char *events[] = { "sched/sched_process_exit" };
	FtraceConfig ftrace = FTRACE_CONFIG__INIT;
	DataSourceConfig config = DATA_SOURCE_CONFIG__INIT;
	struct rig rig;

	test_need_kernel();
	ftrace.ftrace_events = events;
	ftrace.n_ftrace_events = 1;
	config.ftrace_config = &ftrace;
	rig_init(&rig, &ftrace_source_type, &config, 8 * MIB);
	rig.host.seen = listen_to_seen;
	rig.options.report_task_changes = true;
	assert_ok(rig_start(&rig), rig.err);

	heard.child = fork();
	if (heard.child == 0)
		_exit(execlp("true", "true", NULL));
	waitpid(heard.child, NULL, 0);
	uint64_t flushed_ns = clock_boot_ns();
	rig_flush(&rig, FLUSH_EXPLICIT);

	ck_assert(heard.is_forked);
	ck_assert(heard.is_executed);
	ck_assert_uint_ge(heard.complete_until_ns, flushed_ns);
	rig_stop(&rig);
	ck_assert_uint_ge(trace_count_events(rig_trace(&rig, NULL)), 2);
	ck_assert_str_eq(rig_notes(&rig), "");
	rig_finish(&rig);
}
