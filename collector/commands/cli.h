/* What the commands have in common: messages, which go to stderr, and exit statuses. */
#pragma once

#include "base/error.h"
#include "base/notes.h"

enum exit_status {
	EXIT_OK = 0,
	EXIT_FAILED = 1,
	EXIT_NO_OR_LATE = 2, /* --is_detached says no; -D timed out */
	EXIT_SHORTFALL = 3,  /* with --strict */
	EXIT_REGRESSION = 4, /* diff --fail-over */
};

/* One line, "tracetap: ...", with control characters escaped. */
void cli_say(const char *format, ...) PRINTF_LIKE(1, 2);
void cli_say_nothing(const char *format, ...) PRINTF_LIKE(1, 2);
/* A line on the terminal that the next one replaces, and messages erase. NULL erases it too. */
void cli_show_live_line(const char *line);
/* For a background process that has given up its stderr. */
void cli_switch_to_syslog(void);
/* These print the cause and return EXIT_FAILED. */
int cli_fail(const struct error *err);
int cli_misuse(const char *command, const char *format, ...) PRINTF_LIKE(2, 3);
/* For what getopt_long returned, given short options that start with ':'. */
int cli_bad_option(const char *command, int option, char **argv);
/* Flushes stdout: `status`, or EXIT_FAILED if the data could not be written. */
int cli_finish_output(int status);

/* Notes that print their warnings as they arrive. */
struct notes cli_notes(void);
