/* Configs that people really use, most of them written for Android. */
#include <glob.h>

#include "collector/config/load.h"
#include "tests/live/cli_support.h"

#define PUBLIC_CONFIGS 43

static const char *public_config(size_t index)
{
	glob_t found;

	ck_assert_int_eq(
		glob(test_format("%s/*.pbtxt", test_shared_path("configs")), 0, NULL, &found), 0);
	ck_assert_uint_eq(found.gl_pathc, PUBLIC_CONFIGS);

	const char *path = test_format("%s", found.gl_pathv[index]);
	globfree(&found);
	return path;
}

static struct outcome record_for_a_second(const char *path, const TraceConfig *config)
{
	const TraceConfig__TriggerConfig *triggers = config->trigger_config;
	struct job job = job_start("tracetap -c '%s' -t 1s -o t", path);

	if (triggers &&
	    triggers->trigger_mode == TRACE_CONFIG__TRIGGER_CONFIG__TRIGGER_MODE__START_TRACING) {
		test_wait_until(shell("tracetap trigger %s", triggers->triggers[0]->name).status ==
				0);
		sleep(1);
		kill(job.pid, SIGTERM);
	}
	return job_wait(&job);
}

/* These ask only for a GPU, a battery or an Android app. Any other must give a trace. */
static bool may_have_nothing_to_record(const char *path)
{
	return strstr(path, "/qoe-prediction.") || strstr(path, "/chromeos-battery-trace-cfg.") ||
	       strstr(path, "/android-native-imgui.");
}

static bool is_built_in(const char *source)
{
	return strstr("linux.ftrace linux.process_stats linux.inode_file_map linux.sys_stats "
		      "linux.system_info linux.perf",
		      source);
}

TEST_LOOP(a_public_config_records_or_says_why_not, PUBLIC_CONFIGS)
{
	if (getenv("TEST_IN_GUEST"))
		test_skip("switching hundreds of events on takes minutes under emulation");
	const char *path = public_config(_i);
	struct notes unheard = NOTES_INIT;
	struct error err;

	test_need_kernel();
	TraceConfig *config = config_load(path, CONFIG_TEXT, &unheard, &err);
	ck_assert_msg(config, "%s", err.text);

	struct outcome outcome = record_for_a_second(path, config);
	for (size_t i = 0; i < config->n_data_sources; i++)
		if (!is_built_in(config->data_sources[i]->config->name))
			assert_contains(outcome.err, config->data_sources[i]->config->name);
	config_free(config);
	notes_clear(&unheard);
	if (outcome.status == 1 && may_have_nothing_to_record(path)) {
		assert_contains(outcome.err, "nothing is left to record");
		assert_contains(outcome.err, "warning: ");
		ck_assert_int_lt(access("t", F_OK), 0);
		return;
	}
	ck_assert_msg(outcome.status == 0, "%s: %s", path, outcome.err);
	ck_assert_ptr_nonnull(CLI_FIND("t", trace_stats));

	/* Some have buffers too small for a busy machine. Then the loss must have been owned up to.
	 */
	bool owns_up = strstr(outcome.err, "were lost") || strstr(outcome.err, "wrapped");
	const char *faults = trace_query(
		"t", test_format("select name, value from stats where value > 0 and severity in "
				 "('error', '%s') and name != 'mismatched_sched_switch_tids'",
				 owns_up ? "" : "data_loss"));
	ck_assert_msg(!*faults, "%s: %s%s", path, faults, outcome.err);
}
