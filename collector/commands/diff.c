#include <getopt.h>

#include "collector/commands/cli.h"
#include "collector/commands/commands.h"
#include "collector/commands/reading.h"
#include "report/diff/diff.h"

static const struct reading_command diff_command = {
	.name = "diff",
	.usage = "Usage: tracetap diff [OPTION...] GOOD BAD\n"
		 "Say what changed between two traces, largest effect first: slices, causes of\n"
		 "waits, programs, functions, files and system calls. Noise is left out.\n"
		 "\n"
		 "  --json              print JSON, for scripts\n"
		 "  --html              print a web page, with differential flame graphs\n"
		 "  --fail-over PERCENT exit 4 if something got worse by more than this\n"
		 "  --by-time           compare all processes over equal times, even if both\n"
		 "                      traces are of a command\n"
		 "  --top N             show N changes; 0 shows all\n"
		 "  --wide              do not cut long names and paths to fit\n",
	.options = READING_MACHINE | READING_PERIOD | READING_JSON | READING_HTML | READING_TOP |
		   READING_WIDE | READING_DIFF,
	.takes_two = true,
};

int command_diff(int argc, char **argv)
{
	struct report_options options;
	int status = reading_parse_options(&diff_command, argc, argv, &options);
	struct opened_trace good = { .fd = -1 };
	struct opened_trace bad = { .fd = -1 };
	struct error err;

	if (status != READING_GO_ON)
		return status;
	if (strcmp(argv[optind], "-") == 0 && strcmp(argv[optind + 1], "-") == 0)
		return cli_misuse("diff", "only one of the traces can come from stdin");

	int result = reading_open(&good, argv[optind], &err)
			     ?: reading_open(&bad, argv[optind + 1], &err);
	if (result == 0)
		result = reading_start(&good, &diff_command, &options, &err)
				 ?: reading_start(&bad, &diff_command, &options, &err);
	if (result == 0)
		result =
			diff_print((struct reader *[]){ good.reader, bad.reader },
				   (const char *[]){ good.name, bad.name }, &options, stdout, &err);
	reading_close(&good);
	reading_close(&bad);
	return result < 0 ? cli_fail(&err) : cli_finish_output(result ? EXIT_REGRESSION : EXIT_OK);
}
