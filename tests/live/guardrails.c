/* enable_extra_guardrails, and the budget of bytes for 24 hours. */
#include "tests/live/serials.h"

#define GUARDED "enable_extra_guardrails: true "
#define BUDGET GUARDED "guardrail_overrides { max_upload_per_day_bytes: 100000 } "
#define BRIEF_RUN "tracetap -c config.pbtxt -t 1ms -o next.pftrace"

TEST(limits_on_buffers_and_duration_can_be_raised_or_ignored)
{
	test_need_kernel();
	serials_configure(GUARDED "buffers { size_kb: 131072 }");
	shell_ok(BRIEF_RUN);
	assert_contains(shell("tracetap -c config.pbtxt -t 25h -o t").err, "duration of 24 hours");

	serials_configure(GUARDED "buffers { size_kb: 131072 } buffers { size_kb: 4 }");
	struct outcome outcome = shell(BRIEF_RUN);
	ck_assert_int_eq(outcome.status, 1);
	assert_contains(outcome.err, "max_tracing_buffer_size_kb");
	shell_ok(BRIEF_RUN " --no-guardrails");

	serials_configure(GUARDED "buffers { size_kb: 200000 } "
				  "guardrail_overrides { max_tracing_buffer_size_kb: 200000 }");
	shell_ok(BRIEF_RUN);
}

static void assert_budget_is_used_up(void)
{
	struct outcome outcome = shell(BRIEF_RUN);

	ck_assert_int_eq(outcome.status, 1);
	assert_contains(outcome.err, "were written in the last 24 hours");
	ck_assert_int_ne(access("next.pftrace", F_OK), 0);
}

TEST(the_budget_is_kept_across_runs_until_it_is_reset)
{
	for (int run = 0; run < 2; run++) {
		struct job job = serials_record("-o t.pftrace", BUDGET);
		unsigned last = serials_emit(2000);

		recording_stop(&job);
		/* The file that crosses the limit is still whole. */
		serials_assert_range("t.pftrace", last - 1999, last);
	}
	assert_budget_is_used_up();
	shell_ok(BRIEF_RUN " --no-guardrails && rm next.pftrace");
	assert_budget_is_used_up();
	shell_ok("tracetap --reset-guardrails && " BRIEF_RUN);
}

TEST_LOOP(a_stream_ends_when_the_budget_does, 2)
{
	struct job job = serials_record(_i ? "--strict -o t.pftrace --rotate-size 64kb"
					   : "--strict -o t.pftrace",
					BUDGET SERIALS_STREAM);

	serials_emit(30000);
	struct outcome outcome = job_wait(&job);
	ck_assert_int_eq(outcome.status, 3);
	assert_contains(outcome.err, "max_upload_per_day_bytes (97.7 KiB) is used up");

	long written = atol(shell_ok("cat t.* | wc -c"));
	ck_assert_int_ge(written, 85000);
	ck_assert_int_le(written, 115000);
	ck_assert_uint_eq(serials_in(_i ? "t.000000.pftrace" : "t.pftrace").first, 1);
}

TEST(snapshots_are_paid_from_the_budget)
{
	struct job job = serials_record("-o t.pftrace", BUDGET);

	serials_emit(5000);
	shell_ok("tracetap snapshot -o first.pftrace");
	assert_contains(shell("tracetap snapshot -o second.pftrace").err,
			"max_upload_per_day_bytes");
	ck_assert_int_ne(access("second.pftrace", F_OK), 0);
	kill(job.pid, SIGTERM);
	ck_assert_int_eq(job_wait(&job).status, 1);
}

TEST(a_killed_stream_has_paid_for_what_it_wrote)
{
	struct job job = serials_record("-o t.pftrace", BUDGET SERIALS_STREAM);

	serials_emit(1500);
	shell_ok("tracetap flush");
	kill(job.pid, SIGKILL);
	job_wait(&job);
	serials_configure(test_format(GUARDED
				      "guardrail_overrides { max_upload_per_day_bytes: %u }",
				      (unsigned)serials_file_size("t.pftrace")));
	assert_budget_is_used_up();
	shell_ok(BRIEF_RUN " --reset-guardrails");
}
