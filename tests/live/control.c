/* list, flush and stop, perfetto's spellings of them, and clients that misbehave. */
#include <fcntl.h>
#include <jansson.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "collector/control/socket.h"
#include "tests/live/serials.h"

#define NAMED "unique_session_name: 'flight' "

TEST(list_shows_each_recording)
{
	struct job first = serials_record("-o first.pftrace", NAMED "bugreport_score: 7");
	struct job second = serials_record("-o second.pftrace --name 'odd\033name'", "");

	serials_emit(25);
	shell_ok("tracetap flush flight");
	const char *table = shell_ok("tracetap list");
	assert_contains(table, test_format("%d  flight", first.pid));
	assert_contains(table, "odd\\x1bname");
	assert_contains(shell_ok("tracetap --query"), "/second.pftrace");

	json_auto_t *list = json_loads(shell_ok("tracetap list --json"), 0, NULL);
	ck_assert_uint_eq(json_array_size(list), 2);
	json_t *entry = json_array_get(list, first.pid > second.pid);
	ck_assert_str_eq(json_string_value(json_object_get(entry, "name")), "flight");
	ck_assert_str_eq(json_string_value(json_object_get(entry, "state")), "recording");
	ck_assert_int_eq(json_integer_value(json_object_get(entry, "pid")), first.pid);
	ck_assert_int_eq(json_integer_value(json_object_get(entry, "events")), 25);
	ck_assert_int_eq(json_integer_value(json_object_get(entry, "bugreport_score")), 7);

	assert_contains(shell("tracetap stop").err, "2 recordings are running");
	recording_stop(&first);
	recording_stop(&second);
	ck_assert_str_eq(shell_ok("tracetap list --json"), "[]\n");
}

TEST_LOOP(stop_returns_when_the_file_is_complete, 3)
{
	struct job job = serials_record("-o t.pftrace", NAMED);
	const char *addresses[] = { "flight", test_format("%d", job.pid), "" };
	unsigned last = serials_emit(5000);
	struct outcome stop = shell("tracetap stop %s", addresses[_i]);

	serials_assert_range("t.pftrace", 1, last);
	ck_assert_int_eq(stop.status, 0);
	assert_contains(stop.err, "5,000 events, 0 lost");
	ck_assert_int_eq(job_wait(&job).status, 0);
}

TEST(stop_fails_with_the_recording)
{
	shell_ok("mkdir gone");
	struct job job = serials_record("-o gone/t.pftrace", "");
	shell_ok("rmdir gone && touch gone");
	struct outcome stop = shell("tracetap stop");

	ck_assert_int_eq(stop.status, 1);
	assert_contains(stop.err, "gone/t.pftrace: Not a directory");
	ck_assert_int_eq(job_wait(&job).status, 1);
}

TEST(commands_say_when_there_is_no_such_recording)
{
	static const char *const commands[] = { "stop", "flush", "snapshot -o s.pftrace",
						"trigger t", "--clone-by-name" };

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		struct outcome outcome =
			shell("tracetap %s nobody %s", commands[i], i == 4 ? "-o s.pftrace" : "");

		ck_assert_int_eq(outcome.status, 1);
		assert_contains(outcome.err, "no recording has the name or pid 'nobody'");
	}
	ck_assert_str_eq(shell_ok("ls"), "");
}

TEST(flush_returns_when_a_streamed_file_has_everything)
{
	struct job job = serials_record("-o t.pftrace",
					"write_into_file: true file_write_period_ms: 3000000");

	for (int round = 0; round < 3; round++) {
		unsigned last = serials_emit(100);

		shell_ok("tracetap flush");
		serials_assert_range("t.pftrace", 1, last);
	}
	recording_stop(&job);
}

TEST(each_flush_carries_its_own_flags)
{
	struct job job =
		serials_record("-v -o t.pftrace", "flush_period_ms: 50 bugreport_score: 1");
	const char *log = test_format("/proc/self/fd/%d", job.err_fd);

	test_wait_until(strstr(test_read_file(log, NULL), "flush 0x11: reason periodic"));
	shell_ok("tracetap flush && tracetap snapshot -o s.pftrace");
	shell_ok("tracetap --save-for-bugreport -o b.pftrace && tracetap stop");

	const char *said = job_wait(&job).err;
	assert_contains(said, "flush 0x24: reason explicit, initiator command line\n");
	assert_contains(said, "flush 0x23: reason clone, initiator command line\n");
	assert_contains(said,
			"flush 0x123: reason clone, initiator command line, target bugreport");
	assert_contains(said, "flush 0x22: reason stop, initiator command line\n");
	assert_contains(shell("tracetap -v -c config.pbtxt -t 1ms -o t.pftrace").err,
			"flush 0x12: reason stop, initiator service\n");
}

TEST(a_second_recording_of_a_name_is_refused_until_the_first_is_gone)
{
	struct job first = serials_record("-o t.pftrace", NAMED);

	test_write_file("kept.pftrace", "yesterday's");
	struct outcome second = shell("tracetap --name flight -t 1ms -o kept.pftrace");
	ck_assert_int_eq(second.status, 1);
	assert_contains(second.err, "name 'flight' is already running");
	ck_assert_str_eq(test_read_file("kept.pftrace", NULL), "yesterday's");

	kill(first.pid, SIGKILL);
	job_wait(&first);
	assert_contains(shell("tracetap list").err, "no recording is running");
	shell_ok("tracetap -c config.pbtxt -t 1ms -o t.pftrace");
}

TEST(of_runs_that_start_together_one_gets_the_name)
{
	test_need_kernel();
	serials_configure(NAMED);
	shell_ok("for i in 1 2 3 4 5 6; do tracetap -D -c config.pbtxt -o $i.pftrace -t 5m & done "
		 ">pids; wait; tracetap stop flight");
	ck_assert_str_eq(shell_ok("wc -l <pids; ls *.pftrace | wc -l"), "1\n1\n");
}

TEST(a_detached_recording_is_found_by_its_key)
{
	test_need_kernel();
	serials_configure("write_into_file: true duration_ms: 300000");
	ck_assert_int_eq(shell("tracetap --is_detached=key").status, 2);
	shell_ok("tracetap -c config.pbtxt -o t.pftrace --detach=key");
	unsigned last = serials_emit(10);
	int found = shell("tracetap --is_detached=key").status;
	int wrong_key = shell("tracetap --attach=other --stop").status;

	shell_ok("tracetap --attach=key --stop");
	ck_assert_int_eq(found, 0);
	ck_assert_int_eq(wrong_key, 1);
	serials_assert_range("t.pftrace", 1, last);
	ck_assert_int_eq(shell("tracetap --is_detached=key").status, 2);
}

/* It catches SIGINT only once it has found its recording, and sleeps once it has asked. */
static bool is_waiting_for_the_end(const struct job *client)
{
	const char *status = test_read_file(test_format("/proc/%d/status", client->pid), NULL);
	uint64_t caught = strtoull(strstr(status, "SigCgt:") + strlen("SigCgt:"), NULL, 16);

	ck_assert_msg(!strstr(status, "zombie"), "the client did not wait");
	return strstr(status, "tracetap\n") && strstr(status, "sleeping") &&
	       caught & 1 << (SIGINT - 1);
}

TEST(attach_without_stop_waits_for_the_end)
{
	test_need_kernel();
	serials_configure("");
	shell_ok("tracetap -c config.pbtxt -t 3m -o t.pftrace --detach=key");
	struct job client = job_start("tracetap --attach=key");

	test_wait_until(is_waiting_for_the_end(&client));
	ck_assert_int_lt(access("t.pftrace", F_OK), 0);
	shell_ok("tracetap --attach=key --stop");
	ck_assert_int_eq(job_wait(&client).status, 0);
	ck_assert_int_eq(access("t.pftrace", F_OK), 0);
}

TEST(clone_flags_take_snapshots)
{
	struct job job = serials_record("-o t.pftrace", NAMED);
	unsigned last = serials_emit(10);

	shell_ok("tracetap --clone %d -o by-pid.pftrace", job.pid);
	shell_ok("tracetap --clone-by-name flight --clone-for-bugreport -o - >by-name.pftrace");
	serials_assert_range("by-pid.pftrace", 1, last);
	serials_assert_range("by-name.pftrace", 1, last);
	recording_stop(&job);
}

TEST(the_bugreport_comes_from_the_highest_score)
{
	struct job unscored = serials_record("-o unscored.pftrace", "");

	setenv("TMPDIR", test_keep(getcwd(NULL, 0)), 1);
	ck_assert_int_eq(shell("tracetap --save-for-bugreport").status, 1);
	struct job low = serials_record("-o low.pftrace",
					"bugreport_score: 1 bugreport_filename: '../own.pftrace'");
	serials_emit(10);
	struct job high = serials_record("-o high.pftrace", "bugreport_score: 2");
	serials_emit(10);

	shell_ok("tracetap --save-for-bugreport");
	serials_assert_range("systrace.pftrace", 11, 20);
	shell_ok("tracetap --save-all-for-bugreport");
	serials_assert_range("own.pftrace", 1, 20);
	ck_assert_str_eq(shell_ok("ls *.pftrace"), "own.pftrace\nsystrace.pftrace\n");
	recording_stop(&unscored);
	recording_stop(&low);
	recording_stop(&high);
}

static int connect_to_recording(void)
{
	const char *name = shell_ok("cd .run && printf %%s *" CONTROL_SUFFIX);
	int dir_fd = open(".run", O_RDONLY | O_CLOEXEC);
	int fd;

	test_wait_until((fd = control_connect(dir_fd, name)) >= 0);
	close(dir_fd);
	return fd;
}

TEST(clients_that_hang_or_send_junk_stall_nothing)
{
	struct job job = serials_record("-o t.pftrace", SERIALS_STREAM);
	static uint8_t junk[2 * CONTROL_LARGEST_MESSAGE];
	uint64_t seed = 5;

	for (int client = 0; client < 200; client++) {
		int fd = connect_to_recording();
		size_t size = test_random(&seed) % (client % 8 == 1 ? sizeof(junk) : 24);

		for (size_t i = 0; i < size; i++)
			junk[i] = test_random(&seed);
		/* Half say nothing, and none reads an answer or hangs up. */
		if (client % 2)
			send(fd, junk, size, MSG_NOSIGNAL);
		serials_emit(10);
	}
	shell_ok("tracetap flush");
	serials_assert_range("t.pftrace", 1, 2000);
	shell_ok("tracetap stop");
	ck_assert_int_eq(job_wait(&job).status, 0);
}

TEST(a_snapshot_that_nobody_reads_stalls_nothing)
{
	struct job job = serials_record("-v -o t.pftrace", "");
	const char *log = test_format("/proc/self/fd/%d", job.err_fd);

	serials_emit(10000);
	ck_assert_int_eq(mkfifo("pipe", 0600), 0);
	int reader = open("pipe", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	struct job client = job_start("tracetap snapshot -o pipe");
	test_wait_until(strstr(test_read_file(log, NULL), "reason clone"));

	unsigned last = serials_emit(10000);
	shell_ok("tracetap snapshot -o s.pftrace");
	serials_assert_range("s.pftrace", 1, last);
	close(reader);
	assert_contains(job_wait(&client).err, "Broken pipe");
	recording_stop(&job);
	serials_assert_range("t.pftrace", 1, last);
}

TEST(the_socket_and_its_directory_are_private)
{
	struct job job = serials_record("-o t.pftrace", NAMED);

	ck_assert_str_eq(shell_ok("stat -c %%a .run .run/*" CONTROL_SUFFIX), "700\n600\n");
	recording_stop(&job);
	assert_lacks(shell_ok("ls .run"), CONTROL_SUFFIX);
}

TEST_LOOP(a_directory_that_others_control_is_not_used, 3)
{
	static const char *const plants[] = { "mkdir -m 777 .run", "mkdir .run && chown 1000 .run",
					      "mkdir elsewhere && ln -s elsewhere .run" };

	test_need_kernel();
	shell_ok("%s", plants[_i]);
	struct job job = serials_record("-o t.pftrace", "");
	ck_assert_str_eq(shell_ok("ls .run/"), "");
	ck_assert_int_eq(shell("tracetap list").status, 1);
	assert_contains(recording_stop(&job), "only signals can control this recording");
}
