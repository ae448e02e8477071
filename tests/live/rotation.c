/* Long runs: a series of files, their limits, and compression. */
#include <glob.h>
#include <time.h>

#include "tests/live/serials.h"

#define NAMES "data_sources { config { name: 'linux.process_stats' } }"

/* Returns the number of pieces, which must hold the events from `first` to `last` once each. */
static size_t assert_pieces(const char *pattern, unsigned first, unsigned last)
{
	glob_t found;

	ck_assert_int_eq(glob(pattern, 0, NULL, &found), 0);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		struct serial_range range = serials_in(found.gl_pathv[i]);

		if (range.first)
			ck_assert_uint_eq(range.first, first);
		first = range.last ? range.last + 1 : first;
	}
	ck_assert_uint_eq(first, last + 1);

	size_t count = found.gl_pathc;
	globfree(&found);
	return count;
}

TEST_LOOP(pieces_hold_every_event_once_and_keep_to_their_size, 3)
{
	static const char *const codecs[] = { "none", "deflate", "zstd" };
	struct job job = serials_record(
		test_format("-o t.pftrace --rotate-size 64kb --compress %s", codecs[_i]), "");
	unsigned last = serials_emit(30000);

	assert_contains(recording_stop(&job), " files, the last ");
	ck_assert_uint_ge(assert_pieces("t.*.pftrace", 1, last), 3);
	ck_assert_str_eq(shell_ok("find . -maxdepth 1 -type f -size +64k"), "");
	ck_assert_str_eq(shell_ok("ls -A | grep -e partial -e tracetap- || true"), "");
	trace_assert_imports_cleanly("t.000001.pftrace");
	ck_assert_int_eq(trace_query_number("t.000001.pftrace", "select count(*) from ftrace_event "
								"where name = 'task_rename'"),
			 serials_count("t.000001.pftrace"));
}

TEST(a_piece_appears_complete_and_with_its_own_names)
{
	struct job job = serials_record("-o t.pftrace --rotate-time 200ms", NAMES);
	unsigned last = 0;

	for (int piece = 0; piece < 4; piece++) {
		const char *path = test_format("t.%06d.pftrace", piece);

		test_wait_until((last = serials_emit(5), access(path, F_OK) == 0));
		/* The losses are written last. */
		ck_assert_int_eq(serials_attribute(path, "tracetap.events_lost"), 0);
	}
	recording_stop(&job);
	assert_pieces("t.*.pftrace", 1, last);
	if (serials_count("t.000002.pftrace"))
		ck_assert_ptr_nonnull(trace_find_process(trace_load("t.000002.pftrace"), getpid()));
	trace_assert_imports_cleanly("t.000002.pftrace");
}

TEST(a_piece_does_not_repeat_the_names_of_earlier_ones)
{
	struct job job = serials_record("-o t.pftrace --rotate-size 64kb",
					"file_write_period_ms: 3600000 " NAMES);
	struct job brief = job_start("true");

	job_wait(&brief);
	for (int i = 0; i < 6; i++) {
		shell_ok("tracetap flush");
		serials_emit(2000);
	}
	recording_stop(&job);

	const struct trace_file *last = trace_load(shell_ok("ls t.* | tail -n 1 | tr -d '\\n'"));
	ck_assert_ptr_nonnull(trace_find_process(trace_load("t.000000.pftrace"), brief.pid));
	ck_assert_ptr_nonnull(trace_find_process(last, getpid()));
	ck_assert_ptr_null(trace_find_process(last, brief.pid));
}

TEST(keep_deletes_only_the_oldest_of_its_own_series)
{
	struct job earlier = serials_record("-o t.pftrace --rotate-time 1h", "");
	recording_stop(&earlier);
	struct job other = serials_record("-o t.other.pftrace --rotate-time 1h", "");
	recording_stop(&other);
	shell_ok("cp t.000000.pftrace t.saved.pftrace && echo mine >t.000001.pftrace");

	struct job job = serials_record("-o t.pftrace --rotate-size 64kb --keep 2", "");
	unsigned last = serials_emit(10000);
	recording_stop(&job);

	shell_ok("rm t.saved.pftrace t.other.000000.pftrace && grep mine t.000001.pftrace && "
		 "rm t.000001.pftrace");
	const char *oldest = shell_ok("set -- t.*; printf %%s $1");
	ck_assert_uint_gt(serials_in(oldest).first, 1);
	ck_assert_uint_eq(assert_pieces("t.*", serials_in(oldest).first, last), 2);
}

TEST(time_patterns_name_the_files_and_keep_counts_across_runs)
{
	test_need_kernel();
	serials_configure("duration_ms: 1");
	for (int run = 0; run < 4; run++)
		shell_ok("tracetap -c config.pbtxt -o '100%%-%%Y.pftrace' --keep 3");

	const char *year = shell_ok("printf %%s $(date +%%Y)");
	ck_assert_str_eq(shell_ok("ls 100*"),
			 test_format("100%%-%s.000001.pftrace\n100%%-%s.000002.pftrace\n"
				     "100%%-%s.000003.pftrace\n",
				     year, year, year));
}

TEST_LOOP(a_rotating_recording_says_why_it_takes_no_snapshot, 2)
{
	struct job job = serials_record("-o t.pftrace --rotate-time 1h", "");
	struct outcome outcome = shell("tracetap snapshot %s", _i ? "-o s.pftrace" : "");

	ck_assert_int_eq(outcome.status, 1);
	assert_contains(outcome.err, "its files already hold everything");
	recording_stop(&job);
}

/* --pid leaves out the test's ancestors, whose command lines may have any length. */
static struct job record_up_to_50000_bytes(const char *codec)
{
	return serials_record(test_format("-o t.pftrace --pid %d --compress %s", getpid(), codec),
			      "write_into_file: true file_write_period_ms: 1000 "
			      "max_file_size_bytes: 50000 " NAMES);
}

static const char *overfill(struct job *job)
{
	serials_emit(30000);
	struct outcome outcome = job_wait(job);
	ck_assert_int_eq(outcome.status, 0);
	assert_contains(outcome.err, "ended on reaching max_file_size_bytes");
	ck_assert_uint_le(serials_file_size("t.pftrace"), 50000);
	return outcome.err;
}

static void start_wordy_programs(struct job *jobs, size_t count, int line_length)
{
	for (size_t i = 0; i < count; i++)
		jobs[i] = job_start("sleep %0*d", line_length, 600);
	for (size_t i = 0; i < count; i++)
		test_wait_until(
			strcmp(test_read_file(test_format("/proc/%d/cmdline", jobs[i].pid), NULL),
			       "sleep") == 0);
}

TEST_LOOP(max_file_size_ends_the_recording_inside_the_limit, 2)
{
	struct job job = record_up_to_50000_bytes(_i ? "deflate" : "none");

	assert_lacks(overfill(&job), "did not fit");
	ck_assert_uint_ge(serials_file_size("t.pftrace"), 40000);
	ck_assert_uint_eq(serials_in("t.pftrace").first, 1);
	ck_assert_ptr_nonnull(trace_find_process(trace_load("t.pftrace"), getpid()));
	trace_assert_imports_cleanly("t.pftrace");
}

TEST_LOOP(max_file_size_leaves_room_for_long_names, 2)
{
	struct job job = record_up_to_50000_bytes(_i ? "deflate" : "none");
	struct job wordy[6];

	start_wordy_programs(wordy, ARRAY_SIZE(wordy), 2000);
	assert_lacks(overfill(&job), "did not fit");
	for (size_t i = 0; i < ARRAY_SIZE(wordy); i++)
		ck_assert_ptr_nonnull(trace_find_process(trace_load("t.pftrace"), wordy[i].pid));
}

TEST(names_that_outgrow_max_file_size_are_reported)
{
	struct job job = record_up_to_50000_bytes("none");
	struct job wordy;

	recording_pause(&job); /* so that the first name that it reads is the long one */
	start_wordy_programs(&wordy, 1, 60000);
	kill(job.pid, SIGCONT);
	assert_contains(overfill(&job), "some names did not fit in max_file_size_bytes");
}

TEST_LOOP(each_way_of_asking_for_compression_gives_the_same_events, 4)
{
	static const char *const fields[] = {
		"compression_type: COMPRESSION_TYPE_DEFLATE",
		"compression { deflate {} }" SERIALS_STREAM,
		"compression { zstd { level: 7 } }",
		"compression { zstd {} }" SERIALS_STREAM,
	};
	struct job plain = serials_record("-o plain.pftrace --compress none", fields[_i]);
	struct job job = serials_record("-o t.pftrace", fields[_i]);
	unsigned last = serials_emit(10000);

	recording_stop(&job);
	recording_stop(&plain);
	serials_assert_range("t.pftrace", 1, last);
	ck_assert_uint_lt(serials_file_size("t.pftrace"), serials_file_size("plain.pftrace") / 2);
	ck_assert_int_eq(trace_query_number("t.pftrace", "select count(*) from ftrace_event"),
			 last);
}
