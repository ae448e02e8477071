/* Snapshots of a recording that goes on. */
#include <fcntl.h>

#include "tests/live/serials.h"

#define MORE_THAN_THE_RING 5000

TEST(recording_goes_on_through_snapshots_without_a_gap)
{
	struct job job = serials_record("-o t.pftrace", "");
	unsigned last = 0;

	for (int i = 0; i < 5; i++) {
		unsigned before = serials_emit(1000);
		struct job client = job_start("tracetap snapshot -o %d.pftrace", i);
		const char *path = test_format("%d.pftrace", i);

		test_wait_until((last = serials_emit(20), access(path, F_OK) == 0));
		ck_assert_int_eq(job_wait(&client).status, 0);
		ck_assert_uint_eq(serials_in(path).first, 1);
		ck_assert_uint_ge(serials_in(path).last, before);
	}
	assert_contains(recording_stop(&job), ", 0 lost");
	serials_assert_range("t.pftrace", 1, last);
}

TEST(each_snapshot_of_a_wrapped_ring_accounts_for_every_event)
{
	struct job job = serials_record("-o t.pftrace", SERIALS_SMALL_RING);

	for (int i = 0; i < 4; i++) {
		unsigned last = serials_emit(MORE_THAN_THE_RING);

		shell_ok("tracetap snapshot -o s.pftrace");
		struct serial_range kept = serials_in("s.pftrace");
		ck_assert_uint_eq(kept.last, last);
		ck_assert_uint_gt(kept.first, last - MORE_THAN_THE_RING);
		ck_assert_int_eq(serials_attribute("s.pftrace", "tracetap.events_overwritten"),
				 kept.first - 1);
	}
	assert_contains(recording_stop(&job), "ring buffer 0 wrapped");
	trace_assert_imports_cleanly("s.pftrace");
}

/* Runs a process that has gone by the time of the snapshot. */
static pid_t run_brief_process(int round)
{
	struct job brief = job_start("sh -c 'sleep 0.2; true' round-%d", round);
	pid_t pid = brief.pid;

	job_wait(&brief);
	return pid;
}

TEST(the_fourth_snapshot_of_a_wrapped_ring_names_all_that_it_mentions)
{
	test_need_kernel();
	struct job job = recording_start(
		"-o t.pftrace -t 0 -b 1mb --pid %d sched/sched_switch task/task_rename", getpid());
	pid_t brief = 0;

	for (int round = 1; round <= 4; round++) {
		serials_emit(8 * MORE_THAN_THE_RING);
		brief = run_brief_process(round);
		shell_ok("tracetap snapshot -o s.pftrace");
	}
	recording_stop(&job);

	const struct trace_file *trace = trace_load("s.pftrace");
	ck_assert_int_gt(serials_attribute("s.pftrace", "tracetap.events_overwritten"), 0);
	ck_assert_ptr_nonnull(trace_find_process(trace, getpid()));
	ck_assert_int_eq(trace_find_process(trace, brief)->ppid, getpid());
	trace_assert_imports_cleanly("s.pftrace");
	assert_contains(
		trace_query("s.pftrace",
			    test_format("select cmdline from process where pid = %d", brief)),
		"round-4");
	ck_assert_int_gt(trace_query_number("s.pftrace",
					    "select int_value from metadata "
					    "where name = 'ftrace_latest_data_start_ns'"),
			 trace_query_number("s.pftrace", "select int_value from metadata "
							 "where name = 'tracing_started_ns'"));
}

TEST(sigusr1_and_a_snapshot_without_a_path_are_numbered_beside_the_output)
{
	struct job job = serials_record("-o t.pftrace", "");

	serials_emit(10);
	kill(job.pid, SIGUSR1);
	test_wait_until(access("t.pftrace.0", F_OK) == 0);
	serials_emit(10);
	assert_contains(shell("tracetap snapshot").err, "t.pftrace.1: ");
	serials_assert_range("t.pftrace.0", 1, 10);
	serials_assert_range("t.pftrace.1", 1, 20);
	recording_stop(&job);
	ck_assert_str_eq(shell_ok("stat -c %%a t.pftrace*"), "600\n600\n600\n");
}

TEST(keep_bounds_the_snapshots_across_runs)
{
	for (int run = 0; run < 2; run++) {
		struct job job = serials_record("-o t.pftrace --keep 2", "");

		shell_ok("tracetap snapshot && tracetap snapshot");
		recording_stop(&job);
	}
	ck_assert_str_eq(shell_ok("ls t.*"), "t.pftrace\nt.pftrace.2\nt.pftrace.3\n");
}

TEST_LOOP(a_snapshot_of_a_stream_holds_all_so_far, 2)
{
	struct job job = serials_record(_i ? "-o t.pftrace --compress zstd" : "-o t.pftrace",
					SERIALS_STREAM);

	for (int i = 0; i < 3; i++) {
		unsigned last = serials_emit(MORE_THAN_THE_RING);

		shell_ok("tracetap snapshot -o s.pftrace");
		serials_assert_range("s.pftrace", 1, last);
	}
	recording_stop(&job);
	serials_assert_range("t.pftrace", 1, 3 * MORE_THAN_THE_RING);
	trace_assert_imports_cleanly("s.pftrace");
}

TEST(transfer_on_clone_moves_the_data_into_the_snapshot)
{
	struct job job =
		serials_record("-o t.pftrace", "buffers { size_kb: 1024 transfer_on_clone: true }");

	serials_emit(10);
	shell_ok("tracetap snapshot -o first.pftrace");
	serials_emit(10);
	shell_ok("tracetap snapshot -o second.pftrace");
	serials_emit(10);
	recording_stop(&job);
	serials_assert_range("first.pftrace", 1, 10);
	serials_assert_range("second.pftrace", 11, 20);
	serials_assert_range("t.pftrace", 21, 30);
}

TEST(clear_before_clone_keeps_only_what_the_flush_brings)
{
	struct job job = serials_record("-o t.pftrace",
					"buffers { size_kb: 1024 clear_before_clone: true }");

	serials_emit(10);
	shell_ok("tracetap flush");
	serials_emit(10);
	shell_ok("tracetap snapshot -o s.pftrace");
	recording_stop(&job);
	/* A periodic drain may have taken some of the later ten too. */
	struct serial_range kept = serials_in("s.pftrace");
	ck_assert(kept.last == 0 || (kept.first > 10 && kept.last == 20));
}

TEST(a_failed_snapshot_leaves_the_old_file_and_the_recording)
{
	struct job job = serials_record("-o t.pftrace", "");
	unsigned last = serials_emit(MORE_THAN_THE_RING);

	shell_ok("mkdir small && mount -t tmpfs -o size=128k none small && echo old >small/s");
	struct outcome full = shell("tracetap snapshot -o small/s");
	ck_assert_int_eq(full.status, 1);
	assert_contains(full.err, "No space left");
	ck_assert_str_eq(shell_ok("ls -A small; cat small/s"), "s\nold\n");
	ck_assert_int_eq(shell("tracetap snapshot --no-clobber -o small/s").status, 1);
	recording_stop(&job);
	serials_assert_range("t.pftrace", 1, last);
}

TEST(builtin_data_sources_switch_off_the_recorders_own_packets)
{
	for (int off = 0; off < 2; off++) {
		struct job job = serials_record(
			"-o t.pftrace",
			off ? "builtin_data_sources { disable_clock_snapshotting: true "
			      "disable_trace_config: true disable_system_info: true "
			      "disable_service_events: true }"
			    : "");
		unsigned clocks = 0, configs = 0, systems = 0, events = 0;

		shell_ok("tracetap snapshot -o s.pftrace");
		recording_stop(&job);
		const struct trace_file *trace = trace_load("s.pftrace");
		TRACE_FOR_EACH(packet, trace) {
			clocks += !!packet->clock_snapshot;
			configs += !!packet->trace_config;
			systems += !!packet->system_info;
			events += !!packet->service_event;
		}
		ck_assert_uint_eq(!clocks + !configs + !systems + !events, 4 * off);
	}
}

TEST(under_sudo_files_in_the_users_own_directory_are_the_users)
{
	test_need_kernel();
	shell_ok("mkdir mine others && chown 1234 mine && chown 5678 others");
	setenv("SUDO_UID", "1234", 1);
	struct job job = serials_record("-o mine/t", "");

	shell_ok("tracetap snapshot && tracetap snapshot -o mine/s && tracetap snapshot -o "
		 "others/s");
	recording_stop(&job);
	ck_assert_str_eq(shell_ok("stat -c '%%u %%a' mine/t mine/t.0 mine/s others/s"),
			 "1234 600\n1234 600\n1234 600\n0 600\n");
}

TEST(every_file_says_which_processes_it_is_about)
{
	test_need_kernel();
	const char *pid =
		shell_ok("tracetap -o t.pftrace --pid 1 --only-command task/task_rename -- "
			 "sh -c 'printf $$; tracetap snapshot -o s.pftrace'");

	ck_assert_int_eq(serials_attribute("s.pftrace", "tracetap.command_pid"), atoi(pid));
	shell_ok("grep -a 'tracetap.traced_pids.*1,%s' t.pftrace", pid);
}

TEST(the_light_form_gives_applications_a_ring_of_their_own)
{
	test_need_kernel();
	shell_ok("tracetap -t 1ms -b 2mb -o t.pftrace track_event");

	const struct trace_file *trace = trace_load("t.pftrace");
	const TraceConfig *config = NULL;
	TRACE_FOR_EACH(packet, trace)
		config = packet->trace_config ?: config;
	ck_assert(config && config->n_buffers == 2);
	ck_assert_uint_eq(config->buffers[1]->size_kb, 2048);
	ck_assert_uint_eq(config->data_sources[config->n_data_sources - 1]->config->target_buffer,
			  1);
}
