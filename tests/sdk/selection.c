/* Which categories a config switches on. */
#include "tests/sdk/recorder.h"

#define EVENTS(config) \
	"data_sources { config { name: 'track_event' track_event_config { " config " } } }"
#define FTRACE(config) \
	"data_sources { config { name: 'linux.ftrace' ftrace_config { " config " } } }"

static const struct {
	const char *config;
	const char *categories;
} cases[] = {
	{ TRACK_EVENTS, "plain net.send late gfx app always video" },
	{ EVENTS("enabled_categories: 'hal'"), "plain net.send late gfx app always video" },
	{ EVENTS("disabled_categories: '*' enabled_categories: 'net.*' enabled_categories: 'hal'"),
	  "net.send always hal" },
	{ EVENTS("disabled_categories: '*' disabled_categories: 'always' "
		 "enabled_categories: 'net.dump' enabled_categories: 'late'"),
	  "net.dump late" },
	{ EVENTS("disabled_categories: '*' enabled_tags: 'verbose'"), "net.dump always" },
	{ EVENTS("enabled_categories: '*' disabled_categories: 'net*' disabled_categories: 'gfx'"),
	  "plain late app always video" },
	{ FTRACE("atrace_categories: 'gfx' atrace_categories: 'video' atrace_categories: 'hal'"),
	  "gfx always video" },
	{ FTRACE("atrace_apps: 'sdk_actor'"), "app always" },
	{ FTRACE("atrace_apps: '*'"), "app always" },
	{ FTRACE("atrace_apps: 'another'"), "always" },
	{ FTRACE("atrace_categories: 'gfx' atrace_categories: 'hal'")
		  EVENTS("disabled_categories: '*' enabled_categories: 'gfx' "
			 "enabled_categories: 'plain'"),
	  "plain gfx always hal" },
};

static void check_case(int kind, int index)
{
	char *expected = test_keep(strdup(cases[index].categories));
	size_t count = 0;

	if (kind == TRACETAP && strstr(cases[index].config, "linux.ftrace"))
		test_need_kernel();
	recorder_run(kind, cases[index].config, "sdk_actor categories");

	const char *events = events_in(TRACE);
	for (char *name; (name = strsep(&expected, " ")); count++)
		assert_contains(events, test_format("%s/event ", name));
	ck_assert_msg(count_in(events, "/event ") == count, "too many: %s", events);
}

TEST_LOOP(by_tracetap, ARRAY_SIZE(cases))
{
	check_case(TRACETAP, _i);
}

TEST_LOOP(by_traced, ARRAY_SIZE(cases))
{
	check_case(TRACED, _i);
}

TEST(kernel_trace_switches_nothing_on)
{
	recorder_run(TRACED, FTRACE("ftrace_events: 'sched/sched_switch'"), "sdk_actor categories");
	ck_assert_str_eq(events_in(TRACE), "");
}

TEST(categories_are_listed)
{
	traced_start();

	struct job actor = job_start("sdk_actor init categories await=done");
	test_wait_until(strstr(shell_ok("perfetto --query --long"), "late"));
	assert_contains(shell_ok("perfetto --query --long"), "net.dump");
	assert_contains(shell_ok("perfetto --query-raw | tr -d '\\0'"), "Has no tags");
	touch("done");
	actor_finish(&actor);
}
