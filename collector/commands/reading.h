/* What the commands that read traces share: their options, and the way from a path to a reader. */
#pragma once

#include "report/report.h"

/* The options that a command takes. */
enum reading_option {
	READING_PID = 1 << 0, /* and --children */
	READING_PERIOD = 1 << 1,
	READING_JSON = 1 << 2,
	READING_TOP = 1 << 3,
	READING_WIDE = 1 << 4,
	READING_TID = 1 << 5,
	READING_COMM = 1 << 6,
	READING_EVENT = 1 << 7,
	READING_SLICE = 1 << 8,
	READING_FOLDED = 1 << 9,
	READING_HTML = 1 << 10,
	READING_DIFF = 1 << 11, /* --fail-over and --by-time */
	READING_MACHINE = 1 << 12,
};

#define READING_GO_ON (-1)

typedef int (*trace_printer)(struct reader *reader, const struct report_options *options, FILE *out,
			     struct error *err);

struct reading_command {
	const char *name;
	const char *usage; /* without --pid, --children, --from, --to and --help */
	unsigned options;
	bool wants_details;
	bool takes_two; /* traces */
	trace_printer print;
};

/* The whole of a command that prints one trace. */
int reading_command_run(const struct reading_command *command, int argc, char **argv);

/* Its parts, for other commands. READING_GO_ON, with optind at the operands, or the exit status. */
int reading_parse_options(const struct reading_command *command, int argc, char **argv,
			  struct report_options *options);

struct opened_trace {
	const char *name; /* for messages */
	int fd;
	struct reader *reader;
};

/* `path` may be "-". Close the trace after a failure too; that prints its warnings. */
int reading_open(struct opened_trace *trace, const char *path, struct error *err);
/* Reads it through once, which makes `reader`. */
int reading_start(struct opened_trace *trace, const struct reading_command *command,
		  const struct report_options *options, struct error *err);
void reading_close(struct opened_trace *trace);
