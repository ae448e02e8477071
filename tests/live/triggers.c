/* trigger_config, and the commands and configs that fire triggers. */
#include "tests/live/serials.h"

static const char *triggers(const char *mode, const char *fields)
{
	return test_format("trigger_config { trigger_mode: %s trigger_timeout_ms: 300000 "
			   "triggers { name: 'spike' %s } }",
			   mode, fields);
}

static unsigned count_triggers(const char *path)
{
	const struct trace_file *trace = trace_load(path);
	unsigned count = 0;

	TRACE_FOR_EACH(packet, trace)
		count += packet->trigger && strcmp(packet->trigger->trigger_name, "spike") == 0;
	return count;
}

static struct job start_waiting(const char *fields)
{
	test_need_kernel();
	serials_configure(triggers("START_TRACING", fields));
	struct job job = job_start("tracetap -c config.pbtxt -o t.pftrace");
	test_wait_until(strstr(shell("tracetap list").out, "waiting"));
	return job;
}

TEST(start_tracing_records_from_the_trigger_on)
{
	struct job job = start_waiting("");

	serials_emit(10);
	assert_contains(shell("tracetap snapshot -o s.pftrace").err, "has not started yet");
	shell_ok("tracetap trigger spike");
	serials_emit(10);
	recording_stop(&job);
	serials_assert_range("t.pftrace", 11, 20);
	ck_assert_uint_eq(count_triggers("t.pftrace"), 1);
	trace_assert_imports_cleanly("t.pftrace");
}

TEST(start_tracing_ends_after_the_stop_delay)
{
	struct job job = start_waiting("stop_delay_ms: 50");

	shell_ok("tracetap trigger spike");
	ck_assert_int_eq(job_wait(&job).status, 0);
	ck_assert_uint_eq(count_triggers("t.pftrace"), 1);
}

TEST(stop_tracing_returns_when_the_file_is_complete)
{
	struct job job = serials_record("-o t.pftrace", triggers("STOP_TRACING", ""));
	unsigned last = serials_emit(100);

	shell_ok("tracetap trigger spike");
	serials_assert_range("t.pftrace", 1, last);
	ck_assert_uint_eq(count_triggers("t.pftrace"), 1);
	ck_assert_int_eq(job_wait(&job).status, 0);
}

TEST_LOOP(the_stop_delay_keeps_what_follows_the_trigger, 2)
{
	struct job job =
		serials_record("-o t.pftrace", triggers(_i ? "CLONE_SNAPSHOT" : "STOP_TRACING",
							"stop_delay_ms: 200000"));

	/* This way of firing does not wait. */
	test_write_file("fire.pbtxt", "activate_triggers: ['other', 'spike']");
	shell_ok("tracetap -c fire.pbtxt");
	unsigned last = serials_emit(100);
	assert_contains(shell_ok("tracetap list"), "recording");
	recording_stop(&job);
	serials_assert_range(_i ? "t.pftrace.0" : "t.pftrace", 1, last);
	ck_assert_uint_eq(count_triggers(_i ? "t.pftrace.0" : "t.pftrace"), 1);
}

TEST(clone_snapshot_writes_a_file_for_each_trigger)
{
	struct job job = serials_record(
		"-o t.pftrace", test_format(SERIALS_SMALL_RING "%s",
					    triggers("CLONE_SNAPSHOT", "stop_delay_ms: 1")));

	for (int i = 0; i < 4; i++) {
		const char *path = test_format("t.pftrace.%d", i);
		unsigned last = serials_emit(5000);

		assert_contains(shell("tracetap trigger spike").err, path);
		ck_assert_uint_eq(serials_in(path).last, last);
		ck_assert_uint_eq(count_triggers(path), 1);
	}
	recording_stop(&job);
	trace_assert_imports_cleanly("t.pftrace.3");
}

TEST_LOOP(a_timeout_with_no_trigger_leaves_the_old_file, 3)
{
	static const char *const modes[] = { "START_TRACING", "STOP_TRACING", "CLONE_SNAPSHOT" };

	test_need_kernel();
	serials_configure(test_format("trigger_config { trigger_mode: %s trigger_timeout_ms: 50 "
				      "triggers { name: 'spike' } }",
				      modes[_i]));
	test_write_file("t.pftrace", "old");
	struct outcome outcome = shell("tracetap -c config.pbtxt -o t.pftrace");
	ck_assert_int_eq(outcome.status, 0);
	assert_contains(outcome.err, "wrote no trace: no trigger fired");
	ck_assert_str_eq(test_read_file("t.pftrace", NULL), "old");
}

TEST(max_per_24_h_counts_across_runs)
{
	for (int run = 0; run < 2; run++) {
		struct job job = serials_record("-o t.pftrace",
						triggers("CLONE_SNAPSHOT", "max_per_24_h: 3"));

		shell_ok("tracetap trigger spike");
		assert_contains(shell("tracetap trigger spike").err,
				run ? "has reached max_per_24_h" : "wrote ");
		recording_stop(&job);
	}
	ck_assert_str_eq(shell_ok("ls t.pftrace.*"), "t.pftrace.0\nt.pftrace.1\nt.pftrace.2\n");
}

TEST_LOOP(a_trigger_that_is_left_out_says_why, 2)
{
	static const char *const fields[] = { "skip_probability", "producer_name_regex" };
	struct job job = serials_record(
		"-o t.pftrace",
		triggers("STOP_TRACING", test_format("%s: %s", fields[_i], _i ? "'app.*'" : "1")));

	assert_contains(shell("tracetap trigger spike").err, fields[_i]);
	assert_contains(shell_ok("tracetap list"), "recording");
	recording_stop(&job);
	ck_assert_uint_eq(count_triggers("t.pftrace"), 0);
}

TEST(a_trigger_goes_to_all_that_have_it_or_to_the_one_named)
{
	const char *config = triggers("CLONE_SNAPSHOT", "");
	struct job jobs[] = { serials_record("-o a --name a", config),
			      serials_record("-o b --name b", config),
			      serials_record("-o c --name c", "") };

	shell_ok("tracetap trigger spike && tracetap trigger spike b");
	ck_assert_str_eq(shell_ok("ls ?.?"), "a.0\nb.0\nb.1\n");
	struct outcome unknown = shell("tracetap trigger spoke");
	ck_assert_int_eq(unknown.status, 1);
	assert_contains(unknown.err, "has a trigger called 'spoke'");
	for (size_t i = 0; i < ARRAY_SIZE(jobs); i++)
		recording_stop(&jobs[i]);
}

TEST(a_kernel_event_takes_a_snapshot_that_holds_it)
{
	struct job job =
		serials_record("-o t.pftrace --trigger-on 'task/task_rename:newcomm == \"#500\"'",
			       "flush_period_ms: 10");

	serials_emit(499);
	shell_ok("tracetap flush");
	ck_assert_int_ne(access("t.pftrace.0", F_OK), 0);
	serials_emit(1);
	test_wait_until(access("t.pftrace.0", F_OK) == 0);
	serials_assert_range("t.pftrace.0", 1, 500);
	recording_stop(&job);
	trace_assert_imports_cleanly("t.pftrace.0");
}
