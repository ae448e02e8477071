/* What changes the whole machine: the top-level buffer, kprobes, tracers and CPU hotplug. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/live/ftrace_support.h"

static void make_directories(int count)
{
	for (int i = 0; i < count; i++)
		ck_assert_int_eq(mkdir(test_format("made%d", i), 0700), 0);
}

TEST_LOOP(markers_arrive_through_the_borrowed_top_level, 2)
{
	test_need_guest();
	if (ftrace_can_copy_markers())
		test_skip("this kernel has copy_trace_marker");
	shell_ok("cd " TEST_TRACEFS " && echo %d >tracing_on && echo >trace", _i);
	const char *before = ftrace_settings(".");
	struct job recording = ftrace_record("atrace_categories: 'sched'");

	ftrace_write_markers("borrowed", 3000);
	recording_stop(&recording);
	ck_assert_uint_eq(ftrace_count_markers(trace_load(FTRACE_TRACE), "borrowed"), 3000);
	ck_assert_str_eq(ftrace_settings("."), before);
	test_write_file(TEST_TRACEFS "/tracing_on", "1");
	trace_assert_imports_cleanly(FTRACE_TRACE);
}

TEST(a_running_trace_cmd_and_tracetap_both_get_whole_traces)
{
	test_need_guest();
	test_need_program("trace-cmd");
	/* The events of the syscalls group leave out 32-bit programs on a 64-bit kernel. */
	struct job peer =
		job_start("trace-cmd record -o peer.dat -e raw_syscalls:sys_enter -f 'id == %d' "
			  "sh -c 'touch ready; until test -e done; do sleep 0.1; done'",
			  SYS_getppid);
	test_wait_until(access("ready", F_OK) == 0);
	const char *during = ftrace_settings(".");

	ftrace_make_calls(100);
	struct job recording = ftrace_record(FTRACE_CALLS "ftrace_events: 'print'");
	ftrace_make_calls(200);
	const char *said = recording_stop(&recording);
	ftrace_make_calls(400);
	const char *after = ftrace_settings(".");
	test_write_file("done", "");
	int peer_status = job_wait(&peer).status;
	shell_ok("trace-cmd reset; echo 1 >" TEST_TRACEFS "/tracing_on");

	ck_assert_int_eq(peer_status, 0);
	ck_assert_str_eq(after, during);
	ck_assert_str_eq(
		shell_ok("trace-cmd report -i peer.dat | grep -c -- '-%d .*sys_enter'", getpid()),
		"700\n");
	ck_assert_uint_eq(ftrace_count_calls(trace_load(FTRACE_TRACE), -1, getpid()), 400);
	if (!ftrace_can_copy_markers())
		assert_contains(said, "another tracer is using it");
}

TEST(the_top_level_buffer_can_be_preserved)
{
	test_need_guest();
	shell_ok("cd " TEST_TRACEFS " && echo boot >trace_clock && echo 1 >tracing_on");
	const char *before = ftrace_settings(".");

	ftrace_write_markers("early", 5);
	struct job recording = ftrace_record(FTRACE_CALLS "preserve_ftrace_buffer: true");
	ftrace_make_calls(10);
	recording_stop(&recording);
	ck_assert_str_eq(ftrace_settings("."), before);
	test_write_file(TEST_TRACEFS "/trace_clock", "local");
	ck_assert_uint_eq(ftrace_count_calls(trace_load(FTRACE_TRACE), -1, getpid()), 20);
	ck_assert_uint_eq(ftrace_count_markers(trace_load(FTRACE_TRACE), "early"), 5);
	ck_assert_int_eq(ftrace_count_own_slices("ftrace-test early"), 5);
}

TEST(kprobes_become_slices_and_instants)
{
	test_need_guest();
	const char *before = ftrace_settings(".");
	struct job recording = ftrace_record(
		"kprobe_events { probe: 'vfs_mkdir' type: KPROBE_TYPE_BOTH } "
		"kprobe_events { probe: 'security_inode_rmdir' type: KPROBE_TYPE_KRETPROBE } "
		"kprobe_events { probe: 'no_such_function' type: KPROBE_TYPE_KPROBE }");

	ck_assert_int_eq(ftrace_try("", FTRACE_CALLS).status, 0); /* must not clear them away */
	make_directories(5);
	rmdir("made0");
	assert_contains(recording_stop(&recording), "cannot probe no_such_function");
	ck_assert_str_eq(ftrace_settings("."), before);
	ck_assert_int_ge(
		ftrace_find_stats(trace_load(FTRACE_TRACE), FTRACE_STATS__PHASE__END_OF_TRACE)
			->kprobe_stats->hits,
		11);
	trace_assert_imports_cleanly(FTRACE_TRACE);
	ck_assert_int_eq(ftrace_count_own_slices("vfs_mkdir"), 5);
	ck_assert_int_eq(ftrace_count_own_slices("security_inode_rmdir"), 1);
}

TEST(the_function_graph_obeys_its_filters_roots_and_depth)
{
	test_need_guest();
	const char *before = ftrace_settings(".");
	struct job recording =
		ftrace_record("enable_function_graph: true function_graph_roots: 'vfs_mkdir' "
			      "function_filters: ['vfs_mkd*', 'ext4_mkdir', '__ext4_new_inode', "
			      "'security_inode_rmdir'] "
			      "function_graph_max_depth: 2 tids_to_trace: %d",
			      getpid());

	make_directories(5);
	rmdir("made0");
	recording_stop(&recording);
	ck_assert_str_eq(ftrace_settings("."), before);
	trace_assert_imports_cleanly(FTRACE_TRACE);
	ck_assert_int_eq(ftrace_count_own_slices("vfs_mkdir"), 5);
	ck_assert_int_eq(ftrace_count_own_slices("ext4_mkdir"), 5);
	ck_assert_int_eq(ftrace_count_own_slices("*"), 10);
}

TEST(a_function_filter_that_matches_nothing_does_not_trace_everything)
{
	test_need_guest();
	struct outcome outcome =
		ftrace_try("", "enable_function_graph: true function_filters: 'no_such_function'");

	ck_assert_int_eq(outcome.status, 1);
	assert_contains(outcome.err, "no function that can be traced matches");
}

TEST(rss_stat_is_throttled_to_large_steps)
{
	const size_t size = 16 * MIB;

	test_need_guest();
	if (access(TEST_TRACEFS "/events/kmem/rss_stat/hist", F_OK) < 0)
		test_skip("this kernel has no hist triggers");
	const char *before = ftrace_settings(".");
	struct job recording =
		ftrace_record("ftrace_events: 'kmem/rss_stat' throttle_rss_stat: true");
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise(memory, size, MADV_NOHUGEPAGE);
	memset(memory, 1, size);
	assert_lacks(recording_stop(&recording), "not throttled");
	ck_assert_str_eq(ftrace_settings("."), before);
	int steps = atoi(trace_dump(
		FTRACE_TRACE,
		"map(select(.tid == %d and .event == \"rss_stat_throttled\")) | length", getpid()));
	ck_assert_int_ge(steps, 30);
	ck_assert_int_le(steps, 48);
	trace_assert_imports_cleanly(FTRACE_TRACE);
}

static void set_online(int cpu, bool is_online)
{
	test_write_file(test_format("/sys/devices/system/cpu/cpu%d/online", cpu),
			is_online ? "1" : "0");
}

/* The CPU is offline at the start, comes, goes with events unread, and comes again. */
static void record_while_plugging(int cpu)
{
	struct job recording = ftrace_record(FTRACE_CALLS "ftrace_events: 'print'");

	for (int round = 0; round < 2; round++) {
		set_online(cpu, true);
		ftrace_pin_to_cpu(cpu);
		ftrace_make_calls(500);
		ftrace_write_markers("plugged", 50);
		ftrace_pin_to_cpu(0);
		set_online(cpu, false);
	}
	recording_stop(&recording);
	set_online(cpu, true);

	const struct trace_file *trace = trace_load(FTRACE_TRACE);
	ck_assert_uint_eq(ftrace_count_calls(trace, cpu, getpid()), 2000);
	ck_assert_uint_eq(ftrace_count_markers(trace, "plugged"), 100);
	trace_assert_imports_cleanly(FTRACE_TRACE);
}

TEST(a_cpu_that_is_plugged_in_midway_is_recorded)
{
	test_need_guest();
	ftrace_pin_to_cpu(1);
	ftrace_write_markers("plugged", 5); /* stale: they must not come out later */
	ftrace_pin_to_cpu(0);
	set_online(1, false);
	record_while_plugging(1);
}

TEST(a_cpu_offline_since_boot_is_recorded_when_it_comes)
{
	test_need_guest();
	const char *offline = test_read_file("/sys/devices/system/cpu/offline", NULL);

	if (offline[0] == '\n')
		test_skip("all CPUs are online");
	record_while_plugging(atoi(offline));
}
