/* Kernel triggers that come close together, and those that the config has settings for. */
#include <sys/prctl.h>

#include "tests/live/serials.h"

#define TRIGGER "task/task_rename:newcomm == \"fire\""
/* Triggers hear the whole machine, and so the tests that run beside this one. */
#define NAMESAKE "task/task_rename:newcomm == \"namesake\""

static void fire(void)
{
	prctl(PR_SET_NAME, "fire");
}

static unsigned count_triggers(const char *path)
{
	const struct trace_file *trace = trace_load(path);
	unsigned count = 0;

	TRACE_FOR_EACH(packet, trace)
		count += packet->trigger != NULL;
	return count;
}

TEST(a_trigger_that_comes_too_soon_gets_a_later_snapshot)
{
	struct job job = serials_record("-o t --trigger-on '" TRIGGER "'", "");

	fire();
	test_wait_until(access("t.0", F_OK) == 0);
	unsigned last = serials_emit(10);
	fire();
	test_wait_until(access("t.1", F_OK) == 0);
	recording_stop(&job);
	serials_assert_range("t.1", 1, last);
	ck_assert_uint_ge(count_triggers("t.1"), 2);
}

TEST(a_kernel_trigger_takes_the_mode_and_delay_of_its_namesake)
{
	struct job job = serials_record(
		"-o t --trigger-on '" NAMESAKE "'",
		"trigger_config { trigger_mode: STOP_TRACING triggers { name: '" NAMESAKE
		"' stop_delay_ms: 50 max_per_24_h: 5 } }");

	serials_emit(10);
	prctl(PR_SET_NAME, "namesake");
	ck_assert_int_eq(job_wait(&job).status, 0);
	serials_assert_range("t", 1, 10);
	ck_assert_uint_eq(count_triggers("t"), 1);
	ck_assert_int_eq(access("t.0", F_OK), -1);
}
