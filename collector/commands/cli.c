#include "collector/commands/cli.h"

#include <getopt.h>
#include <stdarg.h>
#include <syslog.h>

#include "base/cleanup.h"
#include "base/text.h"

/* The state of the process's one stderr. */
static bool has_live_line, uses_syslog;

void cli_show_live_line(const char *line)
{
	if (line || has_live_line) {
		fprintf(stderr, "\r%s\033[K", line ?: "");
		fflush(stderr);
	}
	has_live_line = line;
}

void cli_switch_to_syslog(void)
{
	openlog("tracetap", LOG_PID, LOG_DAEMON);
	uses_syslog = true;
}

void cli_say_nothing(const char *format, ...)
{
	(void)format;
}

void cli_say(const char *format, ...)
{
	char text[4 * KIB];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	if (uses_syslog) {
		AUTO_FREE char *escaped = text_escape(span_of_text(text));

		syslog(LOG_NOTICE, "%s", escaped ?: "out of memory");
		return;
	}
	cli_show_live_line(NULL);
	fputs("tracetap: ", stderr);
	text_print_escaped(stderr, span_of_text(text));
	fputc('\n', stderr);
}

int cli_fail(const struct error *err)
{
	cli_say("%s", err->text);
	return EXIT_FAILED;
}

int cli_misuse(const char *command, const char *format, ...)
{
	char text[KIB];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	cli_say("%s; see 'tracetap %s --help'", text, command);
	return EXIT_FAILED;
}

int cli_bad_option(const char *command, int option, char **argv)
{
	const char *last = argv[optind - 1];
	const char *next = argv[optind] ?: "";
	/* In the middle of a word such as -j8, getopt has not yet moved past it. */
	bool is_in_next = optopt > 0 && optopt < 128 && next[0] == '-' && next[1] != '-' &&
			  strchr(next, optopt);

	if (option == ':')
		return cli_misuse(command, "%s needs a value", last);
	if (is_in_next || strncmp(last, "--", 2) != 0)
		return cli_misuse(command, "unknown option -%c", optopt);
	if (optopt)
		return cli_misuse(command, "%.*s takes no value", (int)strcspn(last, "="), last);
	return cli_misuse(command, "unknown option %s", last);
}

int cli_finish_output(int status)
{
	if (fflush(stdout) == 0 && !ferror(stdout))
		return status;
	cli_say("write to stdout: %s", strerror(errno));
	return EXIT_FAILED;
}

static void show_note(void *context, enum note_kind kind, const char *text)
{
	(void)context;
	if (kind != NOTE_REMARK)
		cli_say("warning: %s", text);
}

struct notes cli_notes(void)
{
	struct notes notes = NOTES_INIT;

	notes.show = show_note;
	return notes;
}
