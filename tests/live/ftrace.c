/* The trace holds exactly what the kernel saw, and the machine is left as it was. */
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kernel/tracefs/tracefs.h"
#include "tests/live/ftrace_support.h"

#define SCHED "ftrace_events: ['sched/sched_switch', 'sched/sched_waking'] "
#define MARKERS "ftrace_events: 'ftrace/print' "

/* A child that sleeps often and then stops, so that its events are over. */
static pid_t run_sleeper(void)
{
	pid_t child = fork();

	if (child == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		for (int i = 0; i < 200; i++)
			usleep(100);
		_exit(raise(SIGSTOP));
	}
	ck_assert_int_eq(waitpid(child, NULL, WUNTRACED), child);
	/* It tells of its stop before it leaves the CPU. Reading this file waits for that. */
	shell("cat /proc/%d/syscall", child);
	return child;
}

/* A second instance, with the scheduling of this test and its children. Returns its directory. */
static const char *start_witness(void)
{
	const char *dir = test_format(TEST_TRACEFS "/instances/%s", ftrace_make_instance());

	shell_ok("cd %s && echo boot >trace_clock && echo %d >set_event_pid && "
		 "echo 1 >options/event-fork && echo sched_switch sched_waking >set_event",
		 dir, getpid());
	return dir;
}

/* Not by the task's own counters: some kernels trace no switch away from a protected task. */
static uint64_t switches_by_kernel(const char *witness, pid_t pid)
{
	test_write_file(test_format("%s/tracing_on", witness), "0");
	return strtoull(shell_ok("grep -c ' next_pid=%d ' %s/trace", pid, witness), NULL, 10);
}

static uint64_t switches_in_trace(const struct trace_file *trace, pid_t pid)
{
	uint64_t count = 0;

	TRACE_FOR_EACH(packet, trace) {
		const FtraceEventBundle *bundle = packet->ftrace_events;

		for (size_t i = 0; bundle && i < bundle->n_event; i++)
			count += bundle->event[i]->sched_switch &&
				 bundle->event[i]->sched_switch->next_pid == pid;
		for (size_t i = 0; bundle && bundle->compact_sched &&
				   i < bundle->compact_sched->n_switch_next_pid;
		     i++)
			count += bundle->compact_sched->switch_next_pid[i] == pid;
	}
	return count;
}

TEST_LOOP(markers_and_switches_equal_what_happened, 3)
{
	static const char *const variants[] = {
		"",
		"compact_sched { enabled: false }",
		"use_monotonic_raw_clock: true",
	};

	test_need_kernel();
	const char *witness = start_witness();
	struct job recording = ftrace_record(SCHED MARKERS "%s", variants[_i]);
	ftrace_write_markers("counted", 1000);
	pid_t child = run_sleeper();
	assert_lacks(recording_stop(&recording), "lost in");

	const struct trace_file *trace = trace_load(FTRACE_TRACE);
	ck_assert_uint_eq(ftrace_count_markers(trace, "counted"), 1000);
	ck_assert_uint_eq(switches_in_trace(trace, child), switches_by_kernel(witness, child));
	trace_assert_imports_cleanly(FTRACE_TRACE);
	ck_assert_int_eq(ftrace_count_own_slices("ftrace-test counted"), 1000);
}

TEST(two_recordings_at_once_are_both_complete)
{
	test_need_kernel();
	bool both_get_markers = ftrace_can_copy_markers();
	const char *witness = start_witness();
	struct job first = ftrace_record(SCHED MARKERS);
	struct job second = recording_start("-c config.pbtxt -o second.pftrace");
	pid_t child = run_sleeper();

	ftrace_write_markers("shared", 500);
	const char *said = recording_stop(&second);
	ftrace_write_markers("shared", 100);
	recording_stop(&first);

	const struct trace_file *traces[] = { trace_load(FTRACE_TRACE),
					      trace_load("second.pftrace") };
	ck_assert_uint_eq(switches_in_trace(traces[0], child), switches_by_kernel(witness, child));
	ck_assert_uint_eq(switches_in_trace(traces[1], child), switches_by_kernel(witness, child));
	ck_assert_uint_eq(ftrace_count_markers(traces[0], "shared"), 600);
	ck_assert_uint_eq(ftrace_count_markers(traces[1], "shared"), both_get_markers ? 500 : 0);
	if (!both_get_markers)
		assert_contains(said, "markers are not recorded");
	trace_assert_imports_cleanly("second.pftrace");
}

static void cause_varied_events(void)
{
	for (int i = 1; i <= 5; i++) {
		prctl(PR_SET_NAME, test_format("name %d", i));
		test_write_file("/proc/self/oom_score_adj", test_format("%d", 100 * i));
		kill(getpid(), i % 2 ? SIGWINCH : SIGURG);
		setitimer(ITIMER_VIRTUAL, &(struct itimerval){ { i, 0 }, { 1000L * i, 0 } }, NULL);
	}
}

/* Each is an event, a sed script for the kernel's line, and the same text made by jq. */
static const char *const renderings[][3] = {
	{ "signal/signal_generate", "s/ errno=0//",
	  "sig=\\(.sig) code=\\(.code) comm=\\(.comm) pid=\\(.pid) grp=\\(.group) "
	  "res=\\(.result)" },
	{ "task/task_rename", "s/^pid=[0-9]* //",
	  "oldcomm=\\(.oldcomm) newcomm=\\(.newcomm) oom_score_adj=\\(.oom_score_adj)" },
	{ "oom/oom_score_adj_update", "",
	  "pid=\\(.pid) comm=\\(.comm) oom_score_adj=\\(.oom_score_adj)" },
	/* This one has no typed form. */
	{ "timer/itimer_state", "s/\\.[0-9]*//g",
	  "which=\\(.which) expires=\\(.expires) it_value=\\(.value_sec) "
	  "it_interval=\\(.interval_sec)" },
};

/* The last field of a rendering, as the trace processor has it, is enough to tell that it agrees.
 */
static void assert_imported_alike(const char *event, const char *rendering)
{
	const char *key = strrchr(rendering, '.') + 1;
	int size = (int)strlen(key) - 1;
	const char *by_reader = trace_dump(
		FTRACE_TRACE,
		".[] | select(.tid == %d and .event == \"%s\") | \"\\(.fields.%.*s)\\n\"", getpid(),
		event, size, key);

	ck_assert_str_eq(
		trace_query(
			FTRACE_TRACE,
			test_format(
				"select extract_arg(e.arg_set_id, '%.*s') from ftrace_event e join "
				"thread using (utid) where tid = %d and e.name = '%s' order by ts",
				size, key, getpid(), event)),
		by_reader);
}

static void assert_same_rows(const char *by_kernel, const char *by_us)
{
	ck_assert_uint_gt(strlen(by_kernel), 100);
	for (size_t at = 0; by_us[at] || by_kernel[at]; at++)
		ck_assert_msg(by_us[at] == by_kernel[at], "at %zu, %.40s\nbut the kernel has %.40s",
			      at, by_us + at, by_kernel + at);
}

TEST_LOOP(fields_agree_with_the_text_of_a_second_instance, ARRAY_SIZE(renderings))
{
	const char *event = renderings[_i][0];

	test_need_kernel();
	const char *dir = test_format(TEST_TRACEFS "/instances/%s", ftrace_make_instance());
	struct job recording = ftrace_record("ftrace_events: '%s'", event);
	test_write_file(test_format("%s/trace_clock", dir), "boot");
	test_write_file(test_format("%s/set_event_pid", dir), test_format("%d", getpid()));
	test_write_file(test_format("%s/events/%s/enable", dir, event), "1");
	cause_varied_events();
	recording_stop(&recording);
	test_write_file(test_format("%s/tracing_on", dir), "0");

	const char *by_kernel = shell_ok("sed -n '/^#/d; s/.* %s: //; %s; p' %s/trace",
					 strchr(event, '/') + 1, renderings[_i][1], dir);
	assert_same_rows(
		by_kernel,
		trace_dump(FTRACE_TRACE,
			   ".[] | select(.tid == %d and .event == \"%s\").fields | \"%s\\n\"",
			   getpid(), strchr(event, '/') + 1, renderings[_i][2]));
	assert_imported_alike(strchr(event, '/') + 1, renderings[_i][2]);
	trace_assert_imports_cleanly(FTRACE_TRACE);
}

TEST_LOOP(scheduling_agrees_with_the_text_of_a_second_instance, 2)
{
	test_need_kernel();
	const char *dir = start_witness();
	struct job recording = ftrace_record(SCHED "compact_sched { enabled: %d }", _i);
	/* The importer skips each CPU's first compact switch, which must not be the child's. */
	shell_ok("for cpu in $(seq 0 $(($(nproc) - 1))); do taskset -c $cpu true; done");
	pid_t child = run_sleeper();
	recording_stop(&recording);
	test_write_file(test_format("%s/tracing_on", dir), "0");

	const char *switches = shell_ok(
		"sed -n '/ next_pid=%d /s/.*/in/p; s/.*\\[0*\\([0-9]*[0-9]\\)\\].* prev_pid=%d "
		"prev_prio=\\([0-9]*\\) prev_state=\\([^ ]*\\).*/\\1,\\2,\"\\3\"/p' %s/trace",
		child, child, dir);
	const char *wakings = shell_ok("sed -n 's/.*waking: comm=\\(.*\\) pid=%d prio=\\([0-9]*\\) "
				       "target_cpu=0*\\([0-9]*[0-9]\\)/\"\\1\",\\2,\\3/p' %s/trace",
				       child, dir);
	/* A compact switch has no prev_prio. */
	test_write_file("switches", switches);
	assert_same_rows(shell_ok("cut -s -d, -f1,3 switches"),
			 trace_dump(FTRACE_TRACE,
				    ".[] | select(.fields.prev_pid == %d) | [.cpu, "
				    ".fields.prev_state] | @csv + \"\\n\"",
				    child));
	assert_same_rows(wakings,
			 trace_dump(FTRACE_TRACE,
				    ".[] | select(.event == \"sched_waking\").fields | select(.pid "
				    "== %d) | [.comm, .prio, .target_cpu] | @csv + \"\\n\"",
				    child));

	/* The importer has no row for a run whose start the kernel left out. */
	assert_same_rows(
		shell_ok("awk '/,/ && last == \"in\"; { last = $0 }' switches"),
		trace_query(FTRACE_TRACE,
			    test_format("select cpu, priority, end_state from sched join thread "
					"using (utid) where tid = %d order by ts",
					child)));
	assert_same_rows(
		wakings,
		trace_query(
			FTRACE_TRACE,
			test_format("select extract_arg(arg_set_id, 'comm'), "
				    "extract_arg(arg_set_id, 'prio'), extract_arg(arg_set_id, "
				    "'target_cpu') from ftrace_event where name = 'sched_waking' "
				    "and extract_arg(arg_set_id, 'pid') = %d order by ts",
				    child)));
}

TEST(every_group_at_once_decodes_strictly)
{
	test_need_kernel();
	test_write_file(
		"config.pbtxt",
		test_format(
			"buffers { size_kb: 65536 } %s",
			ftrace_config("ftrace_events: ['*/*', 'print'] symbolize_ksyms: true")));
	struct outcome outcome =
		shell("tracetap -c config.pbtxt -o " FTRACE_TRACE " --only-command -- sh -c '"
		      "echo I\\|$$\\|ftrace-test >" TEST_TRACEFS "/trace_marker; ls /'");
	ck_assert_msg(outcome.status == 0, "%s", outcome.err);
	assert_lacks(outcome.err, "left out");
	assert_lacks(outcome.err, "not recorded");
	ck_assert_uint_gt(trace_count_events(trace_load(FTRACE_TRACE)), 500);
	trace_assert_imports_cleanly(FTRACE_TRACE);
	test_need_program("python3");
	shell_ok("python3 %s " FTRACE_TRACE, test_shared_path("tools/pftrace.py"));
}

TEST(tracefs_is_afterwards_as_it_was)
{
	test_need_kernel();
	const char *before = ftrace_settings(".");
	struct job recording = ftrace_record(SCHED MARKERS "atrace_categories: 'memory'");

	ck_assert_str_ne(ftrace_instances_of(recording.pid), "");
	pid_t pid = recording.pid;
	recording_stop(&recording);
	ck_assert_str_eq(ftrace_instances_of(pid), "");
	ck_assert_str_eq(ftrace_settings("."), before);
}

TEST(tracefs_need_not_be_mounted_and_stays_unmounted)
{
	test_need_kernel();
	while (umount2(TEST_TRACEFS, MNT_DETACH) == 0)
		continue;
	const char *mounts = test_read_file("/proc/self/mountinfo", NULL);
	struct job recording = ftrace_record(FTRACE_CALLS);

	ftrace_make_calls(10);
	ck_assert_str_eq(test_read_file("/proc/self/mountinfo", NULL), mounts);
	recording_stop(&recording);
	ck_assert_uint_eq(ftrace_count_calls(trace_load(FTRACE_TRACE), -1, getpid()), 20);
	assert_contains(shell_ok("tracetap check config.pbtxt"), "raw_syscalls/sys_enter");
	ck_assert_str_eq(shell_ok("tracetap events 'sched_swit?h'"), "sched/sched_switch\n");
	ck_assert_str_eq(test_read_file("/proc/self/mountinfo", NULL), mounts);
}

TEST_LOOP(an_ordinary_user_is_told_to_use_sudo, 2)
{
	struct error err;

	test_need_kernel();
	while (_i && umount2(TEST_TRACEFS, MNT_DETACH) == 0)
		continue;
	ck_assert_int_eq(seteuid(65534), 0);
	struct tracefs_instance *top = tracefs_open_top(&err);
	ck_assert_int_eq(seteuid(0), 0);
	if (top)
		test_skip("anyone may read tracefs here");
	ck_assert_int_eq(err.code, EPERM);
	assert_contains(err.text, "sudo");
}

TEST(events_lists_names_that_a_recording_takes)
{
	test_need_kernel();
	const char *all = shell_ok("tracetap events");

	assert_contains(all, "\nsched\n");
	assert_contains(all, "\nftrace/print\n");
	assert_lacks(all, " ");
	ck_assert_str_eq(shell_ok("tracetap events / | grep -v ^ftrace/ | sort"),
			 shell_ok("tr : / <" TEST_TRACEFS "/available_events | sort -u"));
	ck_assert_int_eq(shell("tracetap events no-such-event").status, 1);
}

TEST(a_misspelt_event_is_named_in_the_trace_too)
{
	test_need_kernel();
	struct outcome outcome =
		ftrace_try("--strict", MARKERS "ftrace_events: 'sched/sched_swich'");

	ck_assert_int_eq(outcome.status, 3);
	assert_contains(outcome.err, "did you mean sched/sched_switch?");
	const FtraceStats *stats =
		ftrace_find_stats(trace_load("try.pftrace"), FTRACE_STATS__PHASE__START_OF_TRACE);
	ck_assert_uint_eq(stats->n_unknown_ftrace_events, 1);
	ck_assert_str_eq(stats->unknown_ftrace_events[0], "sched/sched_swich");
	ck_assert_int_eq(ftrace_try("", "ftrace_events: 'sched/sched_swich'").status, 1);
}
