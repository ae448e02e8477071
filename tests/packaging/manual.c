/* The manual page, the completions and docs/cli.md keep up with --help. */
#include <regex.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/support/shell.h"
#include "tests/support/test.h"

#define BASH_COMPLETION "/usr/share/bash-completion/bash_completion"

static const char *const shells[] = { "bash", "zsh" };

/* Lines of the first group of each match, with a newline before the first too. */
static const char *find_all(const char *text, const char *pattern)
{
	const char *found = "\n";
	regmatch_t match[2];
	regex_t regex;

	ck_assert_int_eq(regcomp(&regex, pattern, REG_EXTENDED), 0);
	for (; regexec(&regex, text, ARRAY_SIZE(match), match, 0) == 0; text += match[1].rm_eo)
		found = test_format("%s%.*s\n", found, (int)(match[1].rm_eo - match[1].rm_so),
				    text + match[1].rm_so);
	regfree(&regex);
	return found;
}

#define FOR_EACH_LINE(line, text)                                \
	/* NOLINTNEXTLINE(bugprone-macro-parentheses) */         \
	for (char *line##_rest = test_format("%s", text), *line; \
	     ((line) = strtok_r(line##_rest, "\n", &line##_rest));)

static void assert_has_all(const char *lines, const char *wanted, const char *where)
{
	FOR_EACH_LINE(line, wanted)
	ck_assert_msg(strstr(lines, test_format("\n%s\n", line)), "%s lacks %s", where, line);
}

static const char *options_in(const char *text)
{
	return find_all(text, "[[ \n`|/](--[a-z][a-z_-]*|-[a-zA-Z]\\b)");
}

static const char *help_of(const char *command)
{
	return shell_ok("tracetap %s --help", command);
}

/* Unindented text and examples may speak of another command's options. */
static const char *without_prose(const char *help)
{
	test_write_file("help", help);
	return shell_ok("sed -e '/^Example/,$d' -e '/^Usage/b' -e '/^ /!d' help");
}

/* As the synopsis names them: "tracetap [record]", "tracetap report|dump". */
static const char *commands(void)
{
	const char *lists = find_all(help_of(""), "[: ] tracetap \\[?([a-z|]+)[] ]");

	return shell_ok("echo '%s' | tr '|' '\\n' | sort -u", lists);
}

static const char *offers(const char *name, const char *line)
{
	test_need_program(name);
	if (strcmp(name, "bash") == 0 && access(BASH_COMPLETION, R_OK) < 0)
		test_skip("bash-completion is not installed");
	return shell_ok("echo; %s '%s.%s' '%s'", name, test_source_path("tests/packaging/offers"),
			name, line);
}

TEST(the_help_is_read_rightly)
{
	assert_has_all(commands(), "record\ndump\nevents\nstop", "the synopsis");
	assert_has_all(options_in(help_of("record")), "-c\n--txt-lossy\n--stop\n--is_detached",
		       "--help");
}

TEST(the_manual_page_has_every_command_and_option)
{
	const char *path = test_source_path("packaging/tracetap.1");

	test_need_program("groff");
	struct outcome page = shell("groff -man -ww -Tascii -P-cbou '%s'", path);
	ck_assert_str_eq(page.err, "");
	assert_has_all(find_all(strstr(page.out, "\nCOMMANDS"), "\n {7}([a-z]+)"), commands(),
		       "the manual page");
	FOR_EACH_LINE(command, commands())
	assert_has_all(options_in(page.out), options_in(help_of(command)), "the manual page");
}

TEST(the_reference_has_every_option_of_a_recording)
{
	assert_has_all(options_in(test_read_file(test_source_path("docs/cli.md"), NULL)),
		       options_in(help_of("record")), "docs/cli.md");
}

TEST_LOOP(completion_offers_every_command_and_option, ARRAY_SIZE(shells))
{
	const char *all = commands();

	assert_has_all(offers(shells[_i], "tracetap "), all, shells[_i]);
	FOR_EACH_LINE(command, all)
	{
		const char *help = help_of(command);
		const char *offered = "";

		/* The control commands share one help. */
		FOR_EACH_LINE(sibling, all)
		if (strcmp(help_of(sibling), help) == 0)
			offered = test_format(
				"%s%s", offered,
				offers(shells[_i], test_format("tracetap %s -", sibling)));
		assert_has_all(offered, options_in(without_prose(help)),
			       test_format("%s, %s", shells[_i], command));
	}
}

TEST_LOOP(completion_offers_only_options_that_exist, ARRAY_SIZE(shells))
{
	FOR_EACH_LINE(command, commands())
	FOR_EACH_LINE(option, offers(shells[_i], test_format("tracetap %s -", command)))
	assert_lacks(shell("tracetap %s %s --help", command, option).err, "option");
}

TEST_LOOP(completion_offers_values_files_and_commands, ARRAY_SIZE(shells))
{
	const char *name = shells[_i];

	test_write_file("some.pbtxt", "");
	assert_has_all(offers(name, "tracetap --compress "), "zstd\ndeflate\nnone", name);
	assert_contains(offers(name, "tracetap -c so"), "some.pbtxt");
	assert_contains(offers(name, "tracetap check so"), "some.pbtxt");
	assert_contains(offers(name, "tracetap -o t -- unam"), "\nuname\n");
	assert_contains(offers(name, "tracetap -o t fre"), "\nfreq\n");
	assert_contains(offers(name, "tracetap -o t track"), "\ntrack_event\n");
	assert_lacks(offers(name, "tracetap -t "), "freq");
}

TEST_LOOP(completion_offers_the_kernels_events_and_running_recordings, ARRAY_SIZE(shells))
{
	const char *name = shells[_i];

	test_need_kernel();
	assert_contains(offers(name, "tracetap -o t sched/sched_wa"), "sched_waking\n");
	assert_contains(offers(name, "tracetap --trigger-on oom/m"), "mark_victim\n");

	struct job job = recording_start("-t 0 -o t --name 'x$(>planted)' oom/mark_victim");
	const char *offered = offers(name, "tracetap stop ");
	assert_contains(offered, test_format("\n%d\n", job.pid));
	assert_contains(offered, "planted");
	ck_assert_int_lt(access("planted", F_OK), 0);
	recording_stop(&job);
}
