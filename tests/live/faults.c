/* What goes wrong around a recording, and what it then keeps and says. */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "tests/live/serials.h"

static void mount_small_disk(void)
{
	test_need_kernel();
	shell_ok("mkdir small && mount -t tmpfs -o size=256k none small");
}

static const char *await_failure(struct job *job)
{
	struct outcome outcome = job_wait(job);

	ck_assert_msg(outcome.status == 1, "exit %d: %s", outcome.status, outcome.err);
	return outcome.err;
}

TEST(a_full_disk_ends_a_stream_on_a_whole_packet)
{
	mount_small_disk();
	struct job job = serials_record("-o small/t.pftrace", SERIALS_STREAM);

	serials_emit(30000);
	const char *said = await_failure(&job);
	assert_contains(said, "No space left on device");
	assert_contains(said, "is kept in");
	ck_assert_uint_eq(serials_in("small/t.pftrace").first, 1);
	ck_assert_int_eq(trace_query_number("small/t.pftrace", "select count(*) from ftrace_event"),
			 serials_count("small/t.pftrace"));
}

TEST(a_full_disk_leaves_the_old_file_and_keeps_the_part_written)
{
	mount_small_disk();
	test_write_file("small/t.pftrace", "old");
	struct job job = serials_record("-o small/t.pftrace", "");

	serials_emit(30000);
	kill(job.pid, SIGTERM);
	assert_contains(await_failure(&job), "small/t.pftrace.partial");
	ck_assert_str_eq(test_read_file("small/t.pftrace", NULL), "old");
	ck_assert_uint_eq(serials_in("small/t.pftrace.partial").first, 1);
}

TEST(a_full_disk_ends_a_rotation)
{
	mount_small_disk();
	struct job job = serials_record("-o small/t.pftrace --rotate-size 100kb", SERIALS_STREAM);

	serials_emit(30000);
	assert_contains(await_failure(&job), "No space left on device");
	ck_assert_uint_eq(serials_in(shell_ok("printf %%s small/t.000000.*")).first, 1);
}

TEST(a_file_size_limit_is_a_failure_with_its_cause)
{
	test_need_kernel();
	serials_configure(SERIALS_STREAM);
	struct job job = job_start("sh -c 'ulimit -f 200; exec tracetap -c config.pbtxt -o t'");

	test_wait_until(access("t", F_OK) == 0);
	serials_emit(30000);
	assert_contains(await_failure(&job), "File too large");
	ck_assert_uint_le(serials_in("t").last, 30000);
}

static int open_pipe(void)
{
	ck_assert_int_eq(mkfifo("pipe", 0600), 0);
	int fd = open("pipe", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	ck_assert_int_ge(fd, 0);
	return fd;
}

TEST_LOOP(a_closed_pipe_is_a_failure_with_its_cause, 2)
{
	int reader = open_pipe();
	struct job job = serials_record("-o - >pipe", _i ? SERIALS_STREAM : "");

	close(reader);
	serials_emit(100);
	if (!_i)
		kill(job.pid, SIGTERM);
	assert_contains(await_failure(&job), "write stdout: Broken pipe");
}

/* Emits while nobody reads the output, then reads it all into t.pftrace. Returns stderr. */
static const char *record_through_a_stall(const char *buffers, unsigned count)
{
	int reader = open_pipe();
	struct job job = serials_record("-o pipe", test_format(SERIALS_STREAM "%s", buffers));

	for (unsigned i = 0; i < 10; i++) {
		serials_emit(count / 10);
		usleep(200 * 1000);
	}
	struct job copy = job_start("cat pipe >t.pftrace");
	test_wait_until(serials_file_size("t.pftrace") > 0);
	close(reader);
	const char *said = recording_stop(&job);
	job_wait(&copy);
	return said;
}

TEST(a_stalled_output_loses_nothing_that_the_buffer_can_hold)
{
	assert_contains(record_through_a_stall("", 50000), "50,000 events, 0 lost");
	serials_assert_range("t.pftrace", 1, 50000);
}

TEST(past_that_the_kept_and_the_lost_add_up)
{
	assert_contains(record_through_a_stall(SERIALS_SMALL_RING, 50000),
			"filled up while the output lagged");
	ck_assert_int_eq(serials_count("t.pftrace") +
				 serials_attribute("t.pftrace", "tracetap.events_refused") +
				 serials_attribute("t.pftrace", "tracetap.events_lost"),
			 50000);
}

TEST(a_second_signal_gives_up_on_an_output_that_never_drains)
{
	open_pipe();
	struct job job = serials_record("-o pipe", "");

	serials_emit(30000);
	test_wait_until((kill(job.pid, SIGINT), !strstr(shell("tracetap list").out, "pipe")));
	assert_contains(await_failure(&job), "interrupted before the whole trace was written");
}

TEST(a_read_only_directory_is_refused_before_recording)
{
	mount_small_disk();
	serials_configure("");
	shell_ok("echo old >small/t.pftrace && mount -o remount,ro small");

	struct outcome outcome = shell("tracetap -c config.pbtxt -o small/t.pftrace");
	ck_assert_int_eq(outcome.status, 1);
	assert_contains(outcome.err, "small/t.pftrace: Read-only file system");
}

TEST_LOOP(a_failed_start_leaves_an_existing_file, 8)
{
	static const char *const causes[] = {
		"no_such/event",
		"--trigger-on 'task/task_rename:no_such_field == 1'",
		"-- ./no-such-command",
		"--pid 2147483647",
	};

	test_need_kernel();
	test_write_file("t.pftrace", "old");
	int status =
		shell("tracetap -o t.pftrace %s %s", _i % 2 ? "-s 1mb" : "-b 1mb", causes[_i / 2])
			.status;
	ck_assert_int_eq(status, _i / 2 == 2 ? 127 : 1);
	ck_assert_str_eq(shell_ok("ls -A | grep -v '^.run$'; cat t.pftrace"), "t.pftrace\nold");
}

TEST(a_pause_that_the_kernel_buffer_covers_loses_nothing)
{
	struct job job = serials_record("-o t.pftrace", SERIALS_STREAM);

	serials_emit(100);
	recording_pause(&job);
	serials_emit(5000);
	kill(job.pid, SIGCONT);
	unsigned last = serials_emit(100);
	assert_contains(recording_stop(&job), ", 0 lost");
	serials_assert_range("t.pftrace", 1, last);
}

TEST(a_longer_pause_is_counted_to_the_event)
{
	struct job job = serials_record(
		"--strict -o t.pftrace",
		"data_sources { config { name: 'linux.ftrace' ftrace_config { buffer_size_kb: 64 "
		"ftrace_events: 'task/task_rename' } } }");

	recording_pause(&job);
	unsigned last = serials_emit(300000);
	kill(job.pid, SIGCONT);
	kill(job.pid, SIGTERM);
	ck_assert_int_eq(job_wait(&job).status, 3);
	ck_assert_int_eq(serials_attribute("t.pftrace", "tracetap.events_lost") +
				 serials_count("t.pftrace"),
			 last);
}

TEST_LOOP(a_killed_stream_has_all_but_the_last_write_period, 2)
{
	struct job job =
		serials_record(_i ? "-o t.pftrace --compress zstd" : "-o t.pftrace", SERIALS_STREAM
			       "data_sources { config { name: 'linux.process_stats' } }");
	unsigned last = serials_emit(100);

	/* With no flush, and far too few to fill a block. */
	test_wait_until(strstr(shell("tracetap dump t.pftrace").out, "#100"));
	kill(job.pid, SIGKILL);
	job_wait(&job);
	serials_assert_range("t.pftrace", 1, last);
	shell_ok("tracetap -c config.pbtxt -t 1ms -o next.pftrace");
	trace_assert_imports_cleanly("t.pftrace");
}

TEST(keep_clears_the_piece_that_a_killed_rotation_left)
{
	struct job job = serials_record("-o t.pftrace --rotate-time 1h --keep 2", "");
	unsigned last = serials_emit(100);

	shell_ok("tracetap flush");
	kill(job.pid, SIGKILL);
	job_wait(&job);
	serials_assert_range("t.000000.pftrace.partial", 1, last);
	for (int run = 0; run < 2; run++)
		shell_ok("tracetap -c config.pbtxt -t 1ms -o t.pftrace --rotate-time 1h --keep 2");
	ck_assert_str_eq(shell_ok("ls t.*"), "t.000001.pftrace\nt.000002.pftrace\n");
}

#define STARVED_RUN "starved_tracetap --strict -c config.pbtxt -o t.pftrace -- sync config.pbtxt"
#define ALL_SOURCES                                                                        \
	"data_sources { config { name: 'linux.process_stats' } }"                          \
	"data_sources { config { name: 'linux.inode_file_map' } }"                         \
	"data_sources { config { name: 'linux.system_info' } }"                            \
	"data_sources { config { name: 'linux.sys_stats' sys_stats_config { "              \
	"  meminfo_period_ms: 100 } } }"                                                   \
	"data_sources { config { name: 'linux.ftrace' ftrace_config { buffer_size_kb: 256" \
	"  ftrace_events: ['sched_switch', 'writeback_dirty_inode'] } } }"

/* STARVE_RUNS tries more points than the few that keep this quick. */
TEST_LOOP(an_allocation_failure_is_reported_and_leaves_a_whole_file, 4)
{
	uint64_t seed = _i;
	bool stays_short = _i / 2;
	int runs = atoi(getenv("STARVE_RUNS") ?: "6");

	test_need_kernel();
	serials_configure(_i % 2 ? ALL_SOURCES SERIALS_STREAM "compression { zstd {} }"
				 : ALL_SOURCES);
	const char *counted = strstr(shell(STARVED_RUN).err, "allocations: ");
	ck_assert_ptr_nonnull(counted);
	unsigned long count = strtoul(counted + strlen("allocations: "), NULL, 10);

	for (int run = 0; run < runs; run++) {
		unsigned long first = 1 + test_random(&seed) % count;

		unlink("t.pftrace");
		struct outcome outcome = shell("STARVE_FROM=%lu STARVE_COUNT=%d " STARVED_RUN,
					       first, stays_short ? 1 << 30 : 1);
		ck_assert_msg(outcome.status <= 1 || outcome.status == 3,
			      "allocation %lu: exit %d: %.4000s", first, outcome.status,
			      outcome.err);
		ck_assert_msg(outcome.status != 1 || strstr(outcome.err, "memory"),
			      "allocation %lu: %s", first, outcome.err);
		if (outcome.status != 1 || access("t.pftrace", F_OK) == 0)
			trace_load("t.pftrace");
	}
}

TEST_LOOP(with_large_buffers_it_is_killed_before_the_command, 2)
{
	test_need_kernel();
	if (strcmp(test_read_file("/proc/self/oom_score_adj", NULL), "0\n") != 0)
		test_skip("the tests have an oom_score_adj of their own");

	/* Buffers take memory only as they fill. */
	uint64_t limit = memory_measure("").total;
	if (limit < 512 * MIB)
		test_skip("with so little memory, any buffer is large");
	ck_assert_str_eq(shell_ok("tracetap -q -o t -b %llukb oom/mark_victim -- sh -c "
				  "'cat /proc/$PPID/oom_score_adj /proc/self/oom_score_adj'",
				  (unsigned long long)((_i ? limit / 15 : MIB) / KIB)),
			 _i ? "1000\n0\n" : "0\n0\n");
}
