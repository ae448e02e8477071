/* Fields that have no effect because of the rest of their config. */
#include "tests/support/shell.h"
#include "tests/support/test.h"

static const struct {
	const char *fields, *warning;
} cases[] = {
	{ "fflush_post_write: FFLUSH_ENABLED",
	  "fflush_post_write has no effect without write_into_file" },
	{ "trigger_config { trigger_timeout_ms: 5 }",
	  "trigger_timeout_ms has no effect without triggers" },
	{ "statsd_metadata {} builtin_data_sources { disable_trace_config: true }",
	  "statsd_metadata has no effect with disable_trace_config" },
	{ "data_sources { config { name: 'linux.system_info' process_stats_config {} } }",
	  "process_stats_config has no effect on linux.system_info; give linux.process_stats" },
};

TEST_LOOP(each_gets_a_warning, ARRAY_SIZE(cases))
{
	test_write_file("config.pbtxt",
			test_format("buffers { size_kb: 64 } data_sources { config { "
				    "name: 'linux.system_info' } } %s",
				    cases[_i].fields));
	assert_contains(shell("tracetap check config.pbtxt 2>&1").out, cases[_i].warning);
}
