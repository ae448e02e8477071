#include "collector/commands/reading.h"

#include <ctype.h>
#include <fcntl.h>
#include <getopt.h>
#include <sys/ioctl.h>

#include "base/cleanup.h"
#include "base/units.h"
#include "collector/commands/cli.h"

#define USUAL_WIDTH 80
#define GO_ON (-1)

enum {
	OPTION_PID = 256,
	OPTION_CHILDREN,
	OPTION_FROM,
	OPTION_TO,
	OPTION_JSON,
	OPTION_TOP,
	OPTION_WIDE
};

/* Those for tables come first, so that a command without any can start past them. */
#define TABLE_OPTIONS 2
static const struct option long_options[] = {
	{ "top", required_argument, NULL, OPTION_TOP },
	{ "wide", no_argument, NULL, OPTION_WIDE },
	{ "pid", required_argument, NULL, OPTION_PID },
	{ "children", no_argument, NULL, OPTION_CHILDREN },
	{ "from", required_argument, NULL, OPTION_FROM },
	{ "to", required_argument, NULL, OPTION_TO },
	{ "json", no_argument, NULL, OPTION_JSON },
	{ "help", no_argument, NULL, 'h' },
	{ 0 },
};

static const char shared_usage[] =
	"  --pid PID[,PID...]  only these processes\n"
	"  --children          with --pid, their descendants too\n"
	"  --from TIME         start here: 1.5s or 200ms from the trace's start,\n"
	"                      or -2s from its end\n"
	"  --to TIME           end here, likewise\n"
	"  -h, --help          show this\n"
	"\n"
	"TRACE is any Perfetto protobuf trace, compressed or not; '-' or none reads\n"
	"stdin. No root is needed.\n";

static int parse_pids(const char *text, struct pid_set *pids, struct error *err)
{
	if (pid_set_parse(pids, span_of_text(text)))
		return 0;
	if (pids->count == MOST_LISTED_PIDS)
		return error_say(err, E2BIG, "--pid takes at most %d pids", MOST_LISTED_PIDS);
	return error_say(err, EINVAL, "--pid takes process ids, such as 812 or 812,940, not '%s'",
			 text);
}

static int parse_time(const char *flag, const char *text, struct time_option *time,
		      struct error *err)
{
	*time = (struct time_option){ .is_set = true, .is_from_end = *text == '-' };
	return units_parse_time(text + time->is_from_end, &time->ns, err) < 0
		       ? error_wrap(err, "%s", flag)
		       : 0;
}

static int parse_top(const char *text, size_t *top, struct error *err)
{
	char *rest;
	size_t rows = strtoul(text, &rest, 10);

	if (!isdigit((unsigned char)*text) || *rest)
		return error_say(err, EINVAL,
				 "--top takes a number of rows, or 0 for all, not '%s'", text);
	*top = rows ? rows : REPORT_ALL_ROWS;
	return 0;
}

static int apply_option(int option, struct report_options *options, struct error *err)
{
	switch (option) {
	case OPTION_PID:
		return parse_pids(optarg, &options->focus.pids, err);
	case OPTION_CHILDREN:
		options->focus.with_children = true;
		return 0;
	case OPTION_FROM:
		return parse_time("--from", optarg, &options->focus.from, err);
	case OPTION_TO:
		return parse_time("--to", optarg, &options->focus.to, err);
	case OPTION_TOP:
		return parse_top(optarg, &options->top, err);
	case OPTION_WIDE:
		options->width = REPORT_ANY_WIDTH;
		return 0;
	default:
		options->as_json = true;
		return 0;
	}
}

/* GO_ON, or the exit status. */
static int parse_options(const struct reading_command *command, int argc, char **argv,
			 struct report_options *options)
{
	const struct option *known = long_options + (command->has_tables ? 0 : TABLE_OPTIONS);
	struct error err;

	optind = 0; /* record --report has used getopt already */
	for (int option; (option = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
		if (option == 'h') {
			printf("%s%s", command->usage, shared_usage);
			return cli_finish_output(EXIT_OK);
		}
		if (option == '?' || option == ':')
			return cli_bad_option(command->name, option, argv);
		if (apply_option(option, options, &err) < 0)
			return cli_misuse(command->name, "%s", err.text);
	}
	if (options->focus.with_children && !options->focus.pids.count)
		return cli_misuse(command->name, "--children needs --pid");
	if (argc - optind > 1)
		return cli_misuse(command->name, "give one trace, not %d", argc - optind);
	if (optind == argc && isatty(STDIN_FILENO))
		return cli_misuse(command->name, "name the trace to read");
	return GO_ON;
}

static struct report_options options_for_stdout(void)
{
	const char *no_colour = getenv("NO_COLOR");
	const char *terminal = getenv("TERM");
	struct winsize size = { 0 };

	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	return (struct report_options){
		.width = MAX(size.ws_col, USUAL_WIDTH),
		.has_colour = isatty(STDOUT_FILENO) && !(no_colour && *no_colour) &&
			      !(terminal && strcmp(terminal, "dumb") == 0),
	};
}

static int print_trace(const struct reading_command *command, int fd,
		       const struct report_options *options, struct error *err)
{
	struct reader *reader = reader_open(fd, command->wants_details, err);

	if (!reader)
		return -err->code;

	int result = command->print(reader, options, stdout, err);
	fflush(stdout);
	MAP_FOR_EACH(struct note, note, &reader->diagnostics.warnings.kept)
		cli_say("warning: %s", note_text(note));
	reader_free(reader);
	return result;
}

int reading_command_run(const struct reading_command *command, int argc, char **argv)
{
	struct report_options options = options_for_stdout();
	int status = parse_options(command, argc, argv, &options);
	struct error err;

	if (status != GO_ON)
		return status;

	const char *path = optind < argc && strcmp(argv[optind], "-") != 0 ? argv[optind] : NULL;
	AUTO_FD int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	if (path && fd < 0) {
		cli_say("open %s: %s%s", path, strerror(errno),
			errno == EACCES ? "; a trace is readable only by the user who recorded it"
					: "");
		return EXIT_FAILED;
	}
	if (print_trace(command, path ? fd : STDIN_FILENO, &options, &err) < 0) {
		error_wrap(&err, "%s", path ? path : "stdin");
		return cli_fail(&err);
	}
	return cli_finish_output(EXIT_OK);
}
