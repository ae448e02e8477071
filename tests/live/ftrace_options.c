/* The fields of FtraceConfig that narrow or move a recording. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/live/ftrace_support.h"

static pid_t make_calls_in_child(int count)
{
	pid_t child = fork();

	if (child == 0) {
		ftrace_make_calls(count);
		_exit(0);
	}
	waitpid(child, NULL, 0);
	return child;
}

TEST_LOOP(tids_to_trace_follows_children_only_with_event_fork, 2)
{
	test_need_kernel();
	struct job recording = ftrace_record(
		FTRACE_CALLS "tids_to_trace: %d tracefs_options { name: 'event-fork' state: %s }",
		getpid(), _i ? "STATE_ENABLED" : "STATE_DISABLED");

	ftrace_make_calls(10);
	make_calls_in_child(7);
	recording_stop(&recording);
	ck_assert_uint_eq(trace_count_events(trace_load(FTRACE_TRACE)), _i ? 34 : 20);
}

static void *call_when_told(void *barrier)
{
	pthread_barrier_wait(barrier);
	ftrace_make_calls(5);
	return NULL;
}

TEST(pid_covers_existing_threads_and_new_children_only)
{
	pthread_barrier_t barrier;
	pthread_t thread;

	test_need_kernel();
	test_write_file("config.pbtxt",
			test_format("buffers { size_kb: 1024 } %s", ftrace_config(FTRACE_CALLS)));
	struct job other = job_start("sh -c 'while :; do sh -c :; done'");
	pthread_barrier_init(&barrier, NULL, 2);
	pthread_create(&thread, NULL, call_when_told, &barrier);
	struct job recording =
		recording_start("-c config.pbtxt -o " FTRACE_TRACE " --pid %d", getpid());

	pthread_barrier_wait(&barrier);
	pthread_join(thread, NULL);
	pid_t child = make_calls_in_child(7);
	recording_stop(&recording);
	kill(other.pid, SIGKILL);
	job_wait(&other);

	const struct trace_file *trace = trace_load(FTRACE_TRACE);
	ck_assert_uint_eq(ftrace_count_calls(trace, -1, child), 14);
	ck_assert_uint_eq(ftrace_count_calls(trace, -1, -1), 24);
	assert_contains(ftrace_try("--pid 4194305", FTRACE_CALLS).err, "no process 4194305");
}

TEST(a_filter_by_process_is_refused_in_a_pid_namespace)
{
	test_need_kernel();
	test_need_program("unshare");
	struct outcome outcome = shell("unshare --pid --fork --mount-proc tracetap -o " FTRACE_TRACE
				       " --only-command -- touch ran");

	ck_assert_int_eq(outcome.status, 1);
	assert_contains(outcome.err, "run tracetap on the host");
	ck_assert_int_ne(access("ran", F_OK), 0);
}

TEST(only_command_covers_the_command_and_its_children)
{
	test_need_kernel();
	test_write_file("config.pbtxt",
			test_format("buffers { size_kb: 1024 } %s", ftrace_config(FTRACE_CALLS)));
	/* Each shell calls getppid once as it starts. */
	struct job recording = recording_start(
		"-c config.pbtxt -o " FTRACE_TRACE " --only-command -- sh -c 'echo $$ >parent; "
		"sh -c \"echo \\$\\$ >child\"; until test -e done; do sleep 0.1; done'");

	ftrace_make_calls(10);
	test_write_file("done", "");
	ck_assert_int_eq(job_wait(&recording).status, 0);

	const struct trace_file *trace = trace_load(FTRACE_TRACE);
	uint64_t by_parent = ftrace_count_calls(trace, -1, atoi(test_read_file("parent", NULL)));
	uint64_t by_child = ftrace_count_calls(trace, -1, atoi(test_read_file("child", NULL)));
	ck_assert_uint_gt(by_parent, 0);
	ck_assert_uint_gt(by_child, 0);
	ck_assert_uint_eq(trace_count_events(trace), by_parent + by_child);
}

TEST_LOOP(the_kernels_buffer_gets_the_size_and_percentage_asked_for, 2)
{
	test_need_kernel();
	struct job recording = ftrace_record(
		FTRACE_CALLS
		"buffer_size_kb: 512 buffer_size_lower_bound: %d drain_buffer_percent: 35",
		_i);
	int kb = atoi(ftrace_read_own(&recording, "buffer_size_kb"));

	ck_assert_str_eq(ftrace_read_own(&recording, "buffer_percent"), "35\n");
	recording_stop(&recording);
	ck_assert_msg(_i ? kb >= 2048 : kb >= 512 && kb < 600, "%d KiB", kb);
}

TEST(userspace_only_records_markers_and_no_kernel_events)
{
	test_need_kernel();
	struct job recording =
		ftrace_record("atrace_categories: ['sched', 'gfx'] atrace_userspace_only: true");

	ftrace_write_markers("alone", 3);
	recording_stop(&recording);

	const struct trace_file *trace = trace_load(FTRACE_TRACE);
	ck_assert_uint_eq(ftrace_count_markers(trace, "alone"), 3);
	ck_assert_uint_eq(trace_count_events(trace), trace_count_markers(trace, ""));
}

TEST_LOOP(a_generic_event_is_dense_or_plain_or_left_out, 3)
{
	static const char *const variants[] = { "", "denser_generic_event_encoding: false",
						"disable_generic_events: true" };

	test_need_kernel();
	struct job recording =
		ftrace_record(FTRACE_CALLS "ftrace_events: 'itimer_state' tids_to_trace: %d %s",
			      getpid(), variants[_i]);

	setitimer(ITIMER_VIRTUAL, &(struct itimerval){ .it_value.tv_sec = 4321 }, NULL);
	recording_stop(&recording);
	ck_assert_int_eq(trace_count_events(trace_load(FTRACE_TRACE)), _i != 2);
	ck_assert_int_eq(trace_query_number(FTRACE_TRACE,
					    "select count(*) from ftrace_event where "
					    "extract_arg(arg_set_id, 'value_sec') = 4321"),
			 _i != 2);
}

TEST_LOOP(a_kernel_function_is_named_on_request_and_its_address_never_shown, 2)
{
	test_need_kernel();
	uint64_t address = strtoull(shell("grep ' hrtimer_wakeup$' /proc/kallsyms").out, NULL, 16);
	if (!address)
		test_skip("/proc/kallsyms hides addresses");
	struct job recording = ftrace_record(
		"ftrace_events: 'hrtimer_start' tids_to_trace: %d symbolize_ksyms: %d", getpid(),
		_i);

	usleep(1000);
	recording_stop(&recording);

	size_t size;
	const char *bytes = test_read_file(FTRACE_TRACE, &size);
	uint8_t low_bits[4]; /* as a varint begins */
	for (int i = 0; i < 4; i++)
		low_bits[i] = (uint8_t)(address >> 7 * i | 0x80);
	ck_assert_uint_gt(trace_count_events(trace_load(FTRACE_TRACE)), 0);
	ck_assert_ptr_null(memmem(bytes, size, low_bits, sizeof(low_bits)));
	ck_assert_int_eq(!!memmem(bytes, size, "hrtimer_wakeup", strlen("hrtimer_wakeup")), _i);
}

TEST(a_name_that_leaves_its_directory_is_refused_before_anything_is_made)
{
	test_need_kernel();
	struct outcome outcome =
		ftrace_try("", FTRACE_CALLS "tracefs_options { name: "
					    "'../tracing_on' state: STATE_DISABLED }");

	ck_assert_int_eq(outcome.status, 1);
	assert_contains(outcome.err, "'../tracing_on' is not an option's name");
	ck_assert_int_ne(access("try.pftrace", F_OK), 0);
}

TEST(a_cpumask_leaves_out_events_and_markers_of_other_cpus)
{
	test_need_kernel();
	ftrace_pin_to_cpu(1);
	struct job recording =
		ftrace_record(FTRACE_CALLS "ftrace_events: 'print' tracing_cpumask: '0,2'");

	for (int cpu = 0; cpu < 2; cpu++) {
		ftrace_pin_to_cpu(cpu);
		ftrace_make_calls(10 + cpu);
		ftrace_write_markers("masked", 3 + cpu);
	}
	recording_stop(&recording);

	const struct trace_file *trace = trace_load(FTRACE_TRACE);
	ck_assert_uint_eq(ftrace_count_calls(trace, -1, getpid()), 22);
	ck_assert_uint_eq(ftrace_count_markers(trace, "masked"), 4);
}

TEST(print_filter_picks_markers)
{
	test_need_kernel();
	struct job recording = ftrace_record(
		"atrace_apps: '*' print_filter { rules { atrace_msg { type: 'I' prefix: "
		"'ftrace-test yes' } allow: true } rules { prefix: '' allow: false } }");

	ftrace_write_markers("yes", 3);
	ftrace_write_markers("no", 3);
	recording_stop(&recording);
	ck_assert_uint_eq(ftrace_count_markers(trace_load(FTRACE_TRACE), "yes"), 3);
	ck_assert_uint_eq(ftrace_count_markers(trace_load(FTRACE_TRACE), "no"), 0);
}

TEST(an_event_in_two_blocks_is_recorded_once)
{
	test_need_kernel();
	const char *block = ftrace_config(FTRACE_CALLS "ftrace_events: 'print'");
	struct job recording = recording_start_config(test_format("%s%s", block, block));

	ftrace_make_calls(10);
	ftrace_write_markers("once", 10);
	recording_stop(&recording);
	ck_assert_uint_eq(ftrace_count_calls(trace_load(FTRACE_TRACE), -1, getpid()), 20);
	ck_assert_uint_eq(ftrace_count_markers(trace_load(FTRACE_TRACE), "once"), 10);
}

TEST(a_named_instance_is_used_and_put_back)
{
	test_need_kernel();
	const char *name = ftrace_make_instance();
	const char *dir = test_format("instances/%s", name);
	const char *before = ftrace_settings(dir);
	struct job recording = ftrace_record(
		FTRACE_CALLS "instance_name: '%s' tids_to_trace: %d buffer_size_kb: 256", name,
		getpid());

	ck_assert_str_eq(ftrace_instances_of(recording.pid), "");
	ftrace_make_calls(10);
	struct outcome second =
		ftrace_try("", test_format(FTRACE_CALLS "instance_name: '%s'", name));
	assert_contains(second.err, "another tracetap recording is using");
	recording_stop(&recording);
	ck_assert_uint_eq(trace_count_events(trace_load(FTRACE_TRACE)), 20);
	ck_assert_str_eq(ftrace_settings(dir), before);
}

TEST_LOOP(a_preserved_buffer_gives_what_came_before_the_start, 2)
{
	test_need_kernel();
	const char *name = ftrace_make_instance();
	const char *dir = test_format("instances/%s", name);
	shell_ok("cd " TEST_TRACEFS "/%s && echo %s >trace_clock && echo %d >set_event_pid && "
		 "echo 'sig == %d' >events/signal/signal_generate/filter && "
		 "echo 1 >events/signal/signal_generate/enable",
		 dir, _i ? "local" : "boot", getpid(), SIGWINCH);
	const char *before = ftrace_settings(dir);

	kill(getpid(), SIGWINCH);
	struct job recording =
		ftrace_record("instance_name: '%s' preserve_ftrace_buffer: true", name);
	kill(getpid(), SIGWINCH);
	recording_stop(&recording);
	ck_assert_str_eq(ftrace_settings(dir), before);
	trace_assert_imports_cleanly(FTRACE_TRACE);
	ck_assert_int_eq(trace_query_number(FTRACE_TRACE, "select count(*) from ftrace_event"), 2);
}

static void install_atrace(const char *script)
{
	if (access("/system/bin/atrace", X_OK) == 0)
		test_skip("this machine has the real atrace");
	test_write_file("atrace", test_format("#!/bin/sh\necho \"$*\" >>calls\n%s\n", script));
	chmod("atrace", 0700);
	setenv("PATH", test_format("%s:%s", (char *)test_keep(getcwd(NULL, 0)), getenv("PATH")), 1);
}

TEST(atrace_is_started_and_stopped_for_categories_and_apps)
{
	test_need_kernel();
	install_atrace("");
	struct job recording = ftrace_record("atrace_categories: ['gfx', 'irq', 'vendor'] "
					     "atrace_apps: ['com.a', '$(x) b']");
	const char *started = "--async_start --only_userspace -a com.a,$(x) b gfx vendor\n";

	ck_assert_str_eq(test_read_file("calls", NULL), started);
	recording_stop(&recording);
	ck_assert_str_eq(test_read_file("calls", NULL),
			 test_format("%s--async_stop --only_userspace\n", started));
}

TEST(a_failing_atrace_is_a_shortfall)
{
	test_need_kernel();
	install_atrace("echo 'unknown tracing category' >&2; exit 1");
	struct outcome outcome = ftrace_try("--strict", "atrace_categories: 'gfx'");

	ck_assert_int_eq(outcome.status, 3);
	assert_contains(outcome.err, "--async_start failed: unknown tracing category");
	assert_contains(
		ftrace_find_stats(trace_load("try.pftrace"), FTRACE_STATS__PHASE__START_OF_TRACE)
			->atrace_errors,
		"unknown tracing category");
}
