#include "collector/commands/reading.h"

#include <ctype.h>
#include <fcntl.h>
#include <getopt.h>
#include <sys/ioctl.h>

#include "base/cleanup.h"
#include "base/units.h"
#include "collector/commands/cli.h"

#define USUAL_WIDTH 80
#define FIRST_OPTION 256

static const char pid_usage[] = "  --pid PID[,PID...]  only these processes\n"
				"  --children          with --pid, their descendants too\n";
static const char period_usage[] =
	"  --from TIME         start here: 1.5s or 200ms from the trace's start,\n"
	"                      or -2s from its end\n"
	"  --to TIME           end here, likewise\n";
static const char machine_usage[] =
	"  --machine NAME      which machine of a tar archive or a merged trace\n";
static const char last_usage[] =
	"  -h, --help          show this\n"
	"\n"
	"A trace is any Perfetto protobuf trace, compressed or not; '-' reads stdin.\n"
	"No root is needed.\n";

static int parse_ids(const char *flag, const char *what, struct pid_set *ids, struct error *err)
{
	if (pid_set_parse(ids, span_of_text(optarg)))
		return 0;
	if (ids->count == MOST_LISTED_PIDS)
		return error_say(err, E2BIG, "--%s takes at most %d %ss", flag, MOST_LISTED_PIDS,
				 flag);
	return error_say(err, EINVAL, "--%s takes %s ids, such as 812 or 812,940, not '%s'", flag,
			 what, optarg);
}

static int parse_pattern(const char *flag, struct pattern_list *list, struct error *err)
{
	if (!*optarg)
		return error_say(err, EINVAL, "--%s takes a name or a pattern", flag);
	if (list->count == ARRAY_SIZE(list->items))
		return error_say(err, E2BIG, "--%s can be given at most %zu times", flag,
				 list->count);
	list->items[list->count++] = optarg;
	return 0;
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

static int parse_percent(const char *text, double *percent, struct error *err)
{
	char *rest;

	*percent = strtod(text, &rest);
	if (!isdigit((unsigned char)*text) || (*rest && strcmp(rest, "%") != 0) || *percent > 1e12)
		return error_say(err, EINVAL,
				 "--fail-over takes a percentage, such as 10 or 2.5, not '%s'",
				 text);
	return 0;
}

enum option_id {
	OPTION_PID,
	OPTION_CHILDREN,
	OPTION_FROM,
	OPTION_TO,
	OPTION_JSON,
	OPTION_TOP,
	OPTION_WIDE,
	OPTION_FOLDED,
	OPTION_HTML,
	OPTION_MACHINE,
	OPTION_FAIL_OVER,
	OPTION_BY_TIME,
	OPTION_TID,
	OPTION_COMM,
	OPTION_EVENT,
	OPTION_SLICE,
};

static const struct {
	const char *name;
	int has_argument;
	enum reading_option group;
} all_options[] = {
	[OPTION_PID] = { "pid", required_argument, READING_PID },
	[OPTION_CHILDREN] = { "children", no_argument, READING_PID },
	[OPTION_FROM] = { "from", required_argument, READING_PERIOD },
	[OPTION_TO] = { "to", required_argument, READING_PERIOD },
	[OPTION_JSON] = { "json", no_argument, READING_JSON },
	[OPTION_TOP] = { "top", required_argument, READING_TOP },
	[OPTION_WIDE] = { "wide", no_argument, READING_WIDE },
	[OPTION_MACHINE] = { "machine", required_argument, READING_MACHINE },
	[OPTION_HTML] = { "html", no_argument, READING_HTML },
	[OPTION_FAIL_OVER] = { "fail-over", required_argument, READING_DIFF },
	[OPTION_BY_TIME] = { "by-time", no_argument, READING_DIFF },
	[OPTION_FOLDED] = { "folded", required_argument, READING_FOLDED },
	[OPTION_TID] = { "tid", required_argument, READING_TID },
	[OPTION_COMM] = { "comm", required_argument, READING_COMM },
	[OPTION_EVENT] = { "event", required_argument, READING_EVENT },
	[OPTION_SLICE] = { "slice", required_argument, READING_SLICE },
};

static int apply_option(enum option_id option, struct report_options *options, struct error *err)
{
	switch (option) {
	case OPTION_PID:
		return parse_ids("pid", "process", &options->focus.pids, err);
	case OPTION_CHILDREN:
		options->focus.with_children = true;
		break;
	case OPTION_FROM:
		return parse_time("--from", optarg, &options->focus.from, err);
	case OPTION_TO:
		return parse_time("--to", optarg, &options->focus.to, err);
	case OPTION_JSON:
		options->as_json = true;
		break;
	case OPTION_TOP:
		return parse_top(optarg, &options->top, err);
	case OPTION_WIDE:
		options->width = REPORT_ANY_WIDTH;
		break;
	case OPTION_MACHINE:
		options->reader.machine = optarg;
		return *optarg ? 0 : error_say(err, EINVAL, "--machine takes a name or an id");
	case OPTION_HTML:
		options->as_html = true;
		break;
	case OPTION_FAIL_OVER:
		options->has_fail_over = true;
		return parse_percent(optarg, &options->fail_over, err);
	case OPTION_BY_TIME:
		options->by_time = true;
		break;
	case OPTION_FOLDED:
		options->folded = optarg;
		break;
	case OPTION_TID:
		return parse_ids("tid", "thread", &options->tids, err);
	case OPTION_COMM:
		return parse_pattern("comm", &options->comms, err);
	case OPTION_EVENT:
		return parse_pattern("event", &options->events, err);
	case OPTION_SLICE:
		options->slice = optarg;
		break;
	}
	return 0;
}

static int print_usage(const struct reading_command *command)
{
	printf("%s%s%s%s%s", command->usage, command->options & READING_PID ? pid_usage : "",
	       command->options & READING_PERIOD ? period_usage : "",
	       command->options & READING_MACHINE ? machine_usage : "", last_usage);
	return cli_finish_output(EXIT_OK);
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

int reading_parse_options(const struct reading_command *command, int argc, char **argv,
			  struct report_options *options)
{
	struct option known[ARRAY_SIZE(all_options) + 2] = { { "help", no_argument, NULL, 'h' } };
	struct error err;

	for (size_t i = 0, count = 1; i < ARRAY_SIZE(all_options); i++)
		if (command->options & all_options[i].group)
			known[count++] =
				(struct option){ all_options[i].name, all_options[i].has_argument,
						 NULL, FIRST_OPTION + (int)i };
	*options = options_for_stdout();
	optind = 0; /* record --report has used getopt already */
	for (int option; (option = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
		if (option == 'h')
			return print_usage(command);
		if (option == '?' || option == ':')
			return cli_bad_option(command->name, option, argv);
		if (apply_option((enum option_id)(option - FIRST_OPTION), options, &err) < 0)
			return cli_misuse(command->name, "%s", err.text);
	}
	if (options->focus.with_children && !options->focus.pids.count)
		return cli_misuse(command->name, "--children needs --pid");
	if (command->takes_two && argc - optind != 2)
		return cli_misuse(command->name, "give two traces, not %d", argc - optind);
	if (!command->takes_two && argc - optind > 1)
		return cli_misuse(command->name, "give one trace, not %d", argc - optind);
	if (optind == argc && isatty(STDIN_FILENO))
		return cli_misuse(command->name, "name the trace to read");
	options->path = optind < argc ? argv[optind] : "-";
	if (options->as_html && (options->as_json || options->folded))
		return cli_misuse(command->name,
				  "--html and %s are two forms of output; choose one",
				  options->as_json ? "--json" : "--folded");
	if (options->as_html && isatty(STDOUT_FILENO))
		return cli_misuse(command->name, "--html writes a page to stdout; add >FILE.html");
	if (options->folded && (options->as_json || options->top))
		return cli_misuse(command->name, "--folded prints all stacks in a form of its own");
	return READING_GO_ON;
}

int reading_open(struct opened_trace *trace, const char *path, struct error *err)
{
	bool is_stdin = strcmp(path, "-") == 0;

	*trace = (struct opened_trace){ is_stdin ? "stdin" : path,
					is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
						 : open(path, O_RDONLY | O_CLOEXEC) };
	if (trace->fd < 0)
		return error_say(err, errno, "open %s: %s%s", trace->name, strerror(errno),
				 errno == EACCES
					 ? "; a trace is readable only by the user who recorded it"
					 : "");
	return 0;
}

int reading_start(struct opened_trace *trace, const struct reading_command *command,
		  const struct report_options *options, struct error *err)
{
	struct reader_options wishes = options->reader;

	wishes.wants_details |= command->wants_details;
	wishes.show_progress = isatty(STDERR_FILENO) ? cli_show_live_line : NULL;
	trace->reader = reader_open(trace->fd, &wishes, err);
	return trace->reader ? 0 : error_wrap(err, "%s", trace->name);
}

void reading_close(struct opened_trace *trace)
{
	fflush(stdout);
	if (trace->reader)
		MAP_FOR_EACH(struct note, note, &trace->reader->diagnostics.warnings.kept)
			cli_say("warning: %s", note_text(note));
	reader_free(trace->reader);
	fd_cleanup(&trace->fd);
}

int reading_command_run(const struct reading_command *command, int argc, char **argv)
{
	struct report_options options;
	int status = reading_parse_options(command, argc, argv, &options);
	struct opened_trace trace;
	struct error err;

	if (status != READING_GO_ON)
		return status;

	int result = reading_open(&trace, options.path, &err)
			     ?: reading_start(&trace, command, &options, &err);
	if (result == 0 && command->print(trace.reader, &options, stdout, &err) < 0)
		result = error_wrap(&err, "%s", trace.name);
	reading_close(&trace);
	return result < 0 ? cli_fail(&err) : cli_finish_output(EXIT_OK);
}
