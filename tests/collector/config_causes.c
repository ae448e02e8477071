/* Configs that Perfetto takes are taken, and those that cannot work are told why. */
#include "tests/support/shell.h"
#include "tests/support/test.h"

#define BUFFER "buffers { size_kb: 64 } "
#define SOURCE(fields)                                                                           \
	"data_sources { config { name: 'tracetap.test' for_testing { message_count: 1 } " fields \
	" } } "

static const struct {
	const char *config;
	int status;
	const char *text;
} cases[] = {
	{ "\xef\xbb\xbf {\"buffers\": [{\"sizeKb\": 64}]}", 1, "looks like JSON" },
	{ BUFFER SOURCE("") "data_sources { config { name: 'ftrace' ftrace_config {} } }", 3,
	  "did you mean linux.ftrace?" },
	{ BUFFER SOURCE("") "write_into_file: true max_file_size_bytes: 1", 1,
	  "too small to hold a trace" },
	{ BUFFER
	  "buffers { size_kb: 64 name: 'b' }" SOURCE("target_buffer: 0 target_buffer_name: 'b'"),
	  0, "Would record" },
	{ BUFFER SOURCE("") "trigger_config { trigger_mode: STOP_TRACING triggers { name: 't' "
			    "skip_probability: 2 } }",
	  0, "never fires" },
	{ BUFFER SOURCE("") "write_into_file: true file_write_period_ms: 1000000000", 0,
	  "keeps the newest data" },
};

TEST_LOOP(check_names_the_cause, ARRAY_SIZE(cases))
{
	test_write_file("c.pbtxt", cases[_i].config);

	struct outcome outcome = shell("tracetap check --strict c.pbtxt 2>&1");
	assert_contains(outcome.out, cases[_i].text);
	ck_assert_int_eq(outcome.status, cases[_i].status);
}
