/* The command line as far as it goes without a kernel. */
#include <unistd.h>

#include "base/version.h"
#include "tests/support/shell.h"
#include "tests/support/test.h"

TEST(help_and_version_go_to_stdout)
{
	ck_assert_str_eq(shell_ok("tracetap --version"), "tracetap " TRACETAP_VERSION "\n");
	assert_contains(shell_ok("tracetap --help"), "  tracetap -t 5s -o t.pftrace");
	ck_assert_str_eq(shell_ok("tracetap record -h"), shell_ok("tracetap help"));
	assert_contains(shell_ok("tracetap --only-command --help"), "Usage:");
	assert_contains(shell_ok("tracetap check --help"), "Usage: tracetap check");
	ck_assert_int_eq(shell("tracetap --help >/dev/full").status, 1);
}

TEST(no_arguments_give_the_usage_as_a_failure)
{
	struct outcome outcome = shell("tracetap");

	ck_assert_int_eq(outcome.status, 1);
	ck_assert_str_eq(outcome.out, "");
	assert_contains(outcome.err, "Usage:");
}

static const struct {
	const char *arguments, *message;
} mistakes[] = {
	{ "-t 1s", "no output is named: add -o FILE" },
	{ "chek x", "did you mean 'check'?" },
	{ "-o", "-o needs a value" },
	{ "-o ''", "--out is empty" },
	{ "-o old -x", "unknown option -x" },
	{ "-o old --txt -xq", "unknown option -x" },
	{ "-o old --frobnicate", "unknown option --frobnicate" },
	{ "-o old --no-clober", "--no-clober is no option, but --no-clobber is" },
	{ "-o old --is-detached=k", "but --is_detached is" },
	{ "-o old --strict=1", "--strict takes no value" },
	{ "-o old --background=1", "--background takes no value" },
	{ "-o old make -j8", "if 'make' starts a command, put -- before it" },
	{ "-o old ./service", "a command after --" },
	{ "-o old good.pbtxt", "a config goes after -c" },
	{ "-o old -c good.pbtxt sched", "events and apps belong in it" },
	{ "-o old -c good.pbtxt -a app", "events and apps belong in it" },
	{ "-o old --", "no command follows --" },
	{ "-o old --only-command", "--only-command needs -- COMMAND" },
	{ "-o old -t 10", "'10' is not a number with a unit, such as 500ms" },
	{ "-o old -t -1s", "is not a number with a unit" },
	{ "-o old -t 50d", "limited to 49 days" },
	{ "-o old -b 32", "'32' is not a number with a unit, such as 512kb" },
	{ "-o old -b 0", "--buffer must be at least 1kb" },
	{ "-o old -b 4gb", "under 4gb" },
	{ "-o old -s 1tb", "--size: '1tb'" },
	{ "-o old --compress gzip", "zstd, deflate or none, not 'gzip'" },
	{ "-o old --rotate-size 1kb", "the least is 64kb" },
	{ "-o old --rotate-time 1ms", "the least is 100ms" },
	{ "-o old --rotate-time 1s -s 1mb", "would end a rotating recording" },
	{ "-o old --rotate-time 1s --trigger-on oom/mark_victim", "rotating" },
	{ "-o old --keep 0", "'0' is not a whole number from 1" },
	{ "-o old --pid self", "--pid: 'self' is not a whole number" },
	{ "-o old --alert-id 9223372036854775808", "--alert-id: " },
	{ "-o old --config-uid 2147483648", "--config-uid: " },
	{ "-o old --add-attribute =x", "the key is empty" },
	{ "-o old --notify-fd 9 9>&-", "descriptor 9 is not open for writing" },
	{ "-o old --notify-fd 9 9<old", "descriptor 9 is not open for writing" },
	{ "-o - --notify-fd 1", "its byte into the trace" },
	{ "-o - -d", "cannot write to stdout" },
	{ "-o - --report", "--report needs a file" },
	{ "-o /dev/stdout --report", "--report needs a file" },
	{ "-o old -D --report", "in the foreground" },
	{ "-o old --txt --txt-lossy -c good.pbtxt", "not both" },
	{ "-o old -c absent.pbtxt", "absent.pbtxt: No such file" },
	{ "-o old -c -", "stdin: the config is empty" },
	{ "-o old -c - <good.pbtxt", "add --txt" },
	{ "-o old --upload", "nothing is uploaded" },
	{ "-o old --dropbox tag", "nothing is uploaded" },
	{ "--query --attach k", "one running recording" },
	{ "--query sched", "belong to a new recording" },
	{ "--stop", "--stop needs --attach KEY" },
	{ "--clone 1", "a clone needs -o FILE" },
	{ "--clone-for-bugreport", "needs --clone" },
	{ "check", "name one config file" },
	{ "check good.pbtxt good.pbtxt", "name one config file" },
	{ "check -a app good.pbtxt", "events and apps belong in it" },
	{ "-o old \"$(printf -- '--\\033[2J')\"", "--\\x1b[2J" },
};

TEST(a_mistake_is_explained_and_touches_nothing)
{
	test_write_file("good.pbtxt", "buffers { size_kb: 64 } duration_ms: 1 "
				      "data_sources { config { name: 'linux.system_info' } }");
	test_write_file("old", "precious");
	for (size_t i = 0; i < ARRAY_SIZE(mistakes); i++) {
		struct outcome outcome = shell("tracetap %s", mistakes[i].arguments);

		ck_assert_msg(outcome.status == 1 && !*outcome.out &&
				      strstr(outcome.err, mistakes[i].message),
			      "%s: exit %d: %s", mistakes[i].arguments, outcome.status,
			      outcome.err);
	}
	ck_assert_str_eq(test_read_file("old", NULL), "precious");
	ck_assert_str_eq(shell_ok("ls -A"), "good.pbtxt\nold\n");
}

#define BUFFER "buffers { size_kb: 64 } "
#define SOURCE(fields) "data_sources { config { name: 'linux.system_info' " fields " } } "

static const struct {
	const char *config, *message;
} senseless[] = {
	{ SOURCE(""), "no buffer is given; add: buffers {" },
	{ BUFFER, "no data source is given" },
	{ "buffers {}" SOURCE(""), "buffer 0 has size_kb 0" },
	{ BUFFER SOURCE("target_buffer: 1"), "target_buffer is 1, but the buffers are 0 to 0" },
	{ BUFFER SOURCE("target_buffer_name: 'b'"), "no buffer is called 'b'" },
	{ BUFFER
	  "buffers { size_kb: 64 name: 'b' }" SOURCE("target_buffer: 2 target_buffer_name: 'b'"),
	  "but 'b' is buffer 1" },
	{ "buffers: [{ size_kb: 64 name: 'b' }, { size_kb: 64 name: 'b' }]" SOURCE(""),
	  "two buffers are called 'b'" },
	{ BUFFER "data_sources { config {} }", "block 1 has no config.name" },
	{ BUFFER "data_sources { config { name: 'linux.ftrce' } }", "did you mean linux.ftrace?" },
	{ BUFFER "data_sources { config { name: 'x' } producer_name_regex_filter: '(' }",
	  "data source x: " },
	{ BUFFER "data_sources { config { name: 'linux.system_info' } machine_name_filter: 'vm' }",
	  "for another machine" },
	{ BUFFER SOURCE("") "trigger_config { triggers { name: 'a' } }", "needs a trigger_mode" },
	{ BUFFER SOURCE("") "trigger_config { trigger_mode: STOP_TRACING }", "needs 1 to" },
};

TEST(a_config_that_makes_no_sense_is_refused_by_record_and_by_check)
{
	test_write_file("old", "precious");
	for (size_t i = 0; i < 2 * ARRAY_SIZE(senseless); i++) {
		test_write_file("c.pbtxt", senseless[i / 2].config);

		struct outcome outcome =
			shell("tracetap %s c.pbtxt 2>&1", i % 2 ? "check" : "-t 1ms -o old -c");
		ck_assert_msg(outcome.status == 1 && strstr(outcome.out, senseless[i / 2].message),
			      "%s: exit %d: %s", senseless[i / 2].config, outcome.status,
			      outcome.out);
	}
	ck_assert_str_eq(test_read_file("old", NULL), "precious");
}

TEST(a_field_without_effect_gets_one_warning_and_is_no_shortfall)
{
	test_write_file("c.pbtxt", "buffers { size_kb: 64 experimental_mode: TRACE_BUFFER_V2 } "
				   "buffers { size_kb: 64 experimental_mode: TRACE_BUFFER_V2 } "
				   "notify_traceur: true max_file_size_bytes: 1 " SOURCE(""));
	ck_assert_str_eq(strstr(shell_ok("tracetap check --strict c.pbtxt"), "Warnings"),
			 "Warnings\n"
			 "  notify_traceur has no effect here: it is for Android's services\n"
			 "  max_file_size_bytes has no effect without write_into_file\n"
			 "  experimental_mode has no effect here\n");
}
