/* Files and snapshots that others delete, replace, truncate or leave unread. */
#include <sys/stat.h>

#include "tests/live/serials.h"

static const char *const removals[][2] = {
	{ "rm d/t", "d/t" },
	{ "rm -r d", "d/t" },
	{ "echo other >d/u && mv d/u d/t", "d/t" },
	{ "mv d/t moved", "moved" },
};

TEST_LOOP(a_stream_that_loses_its_name_is_saved, ARRAY_SIZE(removals))
{
	mkdir("d", 0700);
	struct job job = serials_record("-o d/t", SERIALS_STREAM);

	serials_emit(100);
	shell_ok("tracetap flush && %s", removals[_i][0]);
	unsigned last = serials_emit(100);
	assert_contains(recording_stop(&job), test_format("/%s: ", removals[_i][1]));
	serials_assert_range(removals[_i][1], 1, last);
}

TEST(a_truncated_stream_fails)
{
	struct job job = serials_record("-o t", SERIALS_STREAM);

	shell_ok("tracetap flush && : >t");
	serials_emit(100);
	struct outcome outcome = job_wait(&job);
	ck_assert_int_eq(outcome.status, 1);
	assert_contains(outcome.err, "another program truncated");
	assert_lacks(outcome.err, "is kept");
}

TEST(emptying_the_folder_costs_a_rotating_recording_no_open_piece)
{
	mkdir("d", 0700);
	struct job job = serials_record("-o d/t.pftrace --rotate-time 1h", "");

	serials_emit(100);
	shell_ok("tracetap flush && rm -r d");
	unsigned last = serials_emit(100);
	recording_stop(&job);
	serials_assert_range("d/t.000000.pftrace", 1, last);
}

TEST(a_failed_snapshot_takes_nothing_away_and_does_not_fail_the_stop)
{
	struct job job =
		serials_record("-o t", "buffers { size_kb: 4096 transfer_on_clone: true }");
	unsigned last = serials_emit(1000);

	ck_assert_int_eq(shell("tracetap snapshot -o /dev/full").status, 1);
	shell_ok("tracetap snapshot -o s");
	serials_assert_range("s", 1, last);
	serials_emit(10);
	recording_stop(&job);
	serials_assert_range("t", last + 1, last + 10);
}

TEST(stalled_readers_hold_up_neither_snapshots_nor_the_stop)
{
	struct job job = serials_record("-o t", "");
	unsigned last = serials_emit(10000);
	struct job clients[4];

	shell_ok("mkfifo pipe");
	struct job reader = job_start("sleep 600 <pipe");
	for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
		clients[i] = job_start("tracetap snapshot -o - >pipe");
	test_wait_until(
		atoi(shell_ok("cat /proc/%d/task/*/comm | grep -c output || true", job.pid)) == 4);
	shell_ok("tracetap snapshot -o s");
	recording_stop(&job);
	for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
		assert_contains(job_wait(&clients[i]).err, "reader stalled");
	kill(reader.pid, SIGTERM);
	serials_assert_range("s", 1, last);
	serials_assert_range("t", 1, last);
}

TEST(keep_spares_whole_traces_and_snapshots)
{
	struct job job = serials_record("-o 't-%Y.pftrace' --keep 1", "");

	shell_ok("tracetap snapshot");
	recording_stop(&job);
	ck_assert_str_eq(shell_ok("ls t-* | wc -l"), "2\n");

	job = serials_record("-o 't-%Y.pftrace' --keep 1 --rotate-time 1h", "");
	kill(job.pid, SIGKILL);
	job_wait(&job);
	job = serials_record("-o 't-%Y.pftrace' --keep 2", "");
	recording_stop(&job);
	ck_assert_str_eq(shell_ok("ls t-*.pftrace | wc -l"), "3\n");
}

TEST(zstd_notices_a_flipped_byte)
{
	struct job job = serials_record("-o t --compress zstd", "");
	uint64_t seed = 1;
	size_t size;

	serials_emit(5000);
	recording_stop(&job);
	char *bytes = test_read_file("t", &size);
	for (int i = 0; i < 5; i++) {
		size_t at = size / 3 + test_random(&seed) % (size / 3);

		bytes[at] ^= 1;
		test_write_bytes("damaged", bytes, size);
		bytes[at] ^= 1;
		assert_lacks(shell("tracetap report damaged").out, "ok: no losses");
	}
}

TEST(events_that_a_size_limit_turns_away_are_counted)
{
	struct job job = serials_record("-o t -s 32kb --strict", "");

	recording_pause(&job);
	unsigned last = serials_emit(5000);
	kill(job.pid, SIGCONT);
	struct outcome outcome = job_wait(&job);
	ck_assert_int_eq(outcome.status, 3);
	assert_contains(outcome.err, "events, at least ");
	ck_assert_uint_eq(serials_count("t") + serials_attribute("t", "tracetap.events_lost"),
			  last);
}
