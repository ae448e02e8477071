#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "tests/live/ftrace_support.h"

#define SUBJECTS "[.trace.triggers[].subject | [.kind, .name, .tid, .unfinished]] | tojson"

static void mark(const char *text)
{
	int fd = open(TEST_TRACEFS "/trace_marker", O_WRONLY);

	ck_assert_int_gt(write(fd, text, strlen(text)), 0);
	close(fd);
}

static const char *first_snapshot(void)
{
	test_wait_until(access("t.pftrace.0", F_OK) == 0);
	return "t.pftrace.0";
}

static struct job start(int is_lazy, const char *flags)
{
	test_need_kernel();
	return recording_start("-t 30s -b 4mb %s -o t.pftrace %s task/task_rename",
			       is_lazy ? "--lazy" : "", flags);
}

static void need_markers(void)
{
	test_need_kernel();
	if (!ftrace_can_copy_markers())
		test_run_alone();
}

static void assert_subject(const char *path, const char *kind, const char *name, int tid,
			   bool is_unfinished)
{
	assert_contains(trace_report(path, SUBJECTS),
			test_format("[[\"%s\",\"%s\",%d,%s]", kind, name, tid,
				    is_unfinished ? "true" : "false"));
}

TEST_LOOP(a_slow_slice_fires_when_it_ends, 2)
{
	int pid = getpid();

	need_markers();

	struct job job = start(_i, test_format("--trigger-on 'slice:req%d*>30ms'", pid));
	mark(test_format("B|%d|other", pid));
	mark(test_format("B|%d|req%d slow", pid, pid));
	mark(test_format("B|%d|inner", pid));
	mark(test_format("E|%d", pid));
	usleep(50000);
	mark("E");

	const char *path = first_snapshot();
	recording_stop(&job);
	assert_subject(path, "slice", test_format("req%d slow", pid), pid, false);
	ck_assert_str_eq(trace_report(path,
				      ".trace.triggers[0].subject.duration_ns - (.slices[] | "
				      "select(.name == \"req%d slow\").total_ns)",
				      pid),
			 "0");
	assert_contains(shell_ok("tracetap dump %s", path),
			test_format(" tid=%d duration_ns=", pid));
	trace_assert_imports_cleanly(path);
}

TEST(a_slice_that_never_ends_fires)
{
	int pid = getpid();

	need_markers();

	struct job job = start(false, test_format("--trigger-on 'slice:hang%d>1ms'", pid));
	mark(test_format("B|%d|hang%d", pid, pid));

	const char *path = first_snapshot();
	recording_stop(&job);
	assert_subject(path, "slice", test_format("hang%d", pid), pid, true);
}

TEST_LOOP(a_slow_system_call_fires, 2)
{
	struct job job = start(
		_i, test_format("--pid %d --trigger-on 'syscall:*sigtimedwait>20ms'", getpid()));
	sigset_t none;

	sigemptyset(&none);
	sigtimedwait(&none, NULL, &(struct timespec){ .tv_nsec = 30 * NS_PER_MS });

	const char *path = first_snapshot();
	recording_stop(&job);
	assert_subject(path, "syscall", "rt_sigtimedwait", getpid(), false);
}

/* A child of the lowest priority gets a sliver of the CPU that its parent spins on. */
TEST(a_long_wait_for_a_cpu_fires)
{
	const char *name = test_format("starve%d", getpid());
	struct job job = start(false, test_format("--trigger-on 'wait:%s>20ms'", name));

	ftrace_pin_to_cpu(0);
	pid_t child = fork();
	if (!child) {
		prctl(PR_SET_NAME, name);
		alarm(5);
		while (nice(19) == 19 || true)
			;
	}
	for (uint64_t end_ns = clock_boot_ns() + 500 * NS_PER_MS; clock_boot_ns() < end_ns;)
		;

	const char *path = first_snapshot();
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	recording_stop(&job);
	assert_contains(trace_report(path, SUBJECTS),
			test_format("[\"wait\",\"%s\",%d,", name, child));
}

TEST(a_sleep_is_no_wait)
{
	test_need_kernel();
	shell_ok("tracetap -q -o t.pftrace -b 4mb --trigger-on 'wait:sleep>300ms' --only-command "
		 "-- sleep 1");
	ck_assert_str_eq(shell_ok("ls t.*"), "t.pftrace\n");
}

TEST(a_wrong_rule_is_refused_with_its_cause)
{
	static const char *const cases[][2] = {
		{ "slice:request", "write it as 'slice:request>20ms'" },
		{ "slice>1ms", "write it as" },
		{ "wait<1ms", "write it as 'wait>20ms'" },
		{ "syscall:fsink>1ms", "no system call fsink" },
		{ "wait:a-very-long-thread-name>1ms", "write 'a-very-long-thr'" },
		{ "wait>20", "--trigger-on 'wait>20': " },
	};

	test_need_kernel();
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct outcome outcome =
			shell("tracetap -o t.pftrace -t 1s --trigger-on '%s'", cases[i][0]);

		ck_assert_int_eq(outcome.status, 1);
		assert_contains(outcome.err, cases[i][1]);
	}
}

TEST_LOOP(a_slow_track_event_fires, 2)
{
	const char *name = test_format("job%d", getpid());

	need_markers();

	struct job job =
		start(false, test_format("--trigger-on 'slice:%s>30ms' track_event", name));
	struct job actor =
		job_start("sdk_actor init until=on begin=%s begin=inner end nap %s await=done",
			  name, _i ? "" : "end");
	int pid = actor.pid;
	const char *path = first_snapshot();

	test_write_file("done", "");
	job_wait(&actor);
	recording_stop(&job);
	assert_subject(path, "slice", name, pid, _i);
}
