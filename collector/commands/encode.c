#include <getopt.h>

#include "base/cleanup.h"
#include "collector/commands/cli.h"
#include "collector/commands/commands.h"
#include "collector/config/load.h"

static const char usage[] =
	"Usage: tracetap encode [--txt-lossy] FILE|-\n"
	"\n"
	"Writes a text config to stdout as a binary TraceConfig. Nothing is checked against\n"
	"this machine.\n"
	"\n"
	"      --txt        the config is text, as it is without this option\n"
	"      --txt-lossy  drop unknown fields and enum values with a warning\n"
	"  -h, --help       show this help\n"
	"\n"
	"Example:\n"
	"  tracetap encode sched.pbtxt > sched.pb\n";

static int write_binary(const TraceConfig *config)
{
	AUTO_FREE uint8_t *bytes = malloc(trace_config__get_packed_size(config) + 1);
	struct error err;

	if (!bytes) {
		error_no_memory(&err);
		return cli_fail(&err);
	}
	if (isatty(STDOUT_FILENO))
		return cli_misuse("encode", "stdout is a terminal; redirect it to a file");
	fwrite(bytes, 1, trace_config__pack(config, bytes), stdout);
	return cli_finish_output(EXIT_OK);
}

static int encode(const char *path, enum config_syntax syntax)
{
	struct notes notes = cli_notes();
	struct error err;
	TraceConfig *config = config_load(path, syntax, &notes, &err);
	int status = config ? write_binary(config) : cli_fail(&err);

	config_free(config);
	notes_clear(&notes);
	return status;
}

int command_encode(int argc, char **argv)
{
	enum {
		OPTION_TXT = 256,
		OPTION_TXT_LOSSY,
	};
	static const struct option options[] = {
		{ "txt", no_argument, NULL, OPTION_TXT },
		{ "txt-lossy", no_argument, NULL, OPTION_TXT_LOSSY },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	enum config_syntax syntax = CONFIG_TEXT;

	for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
		if (option == 'h') {
			fputs(usage, stdout);
			return cli_finish_output(EXIT_OK);
		}
		if (option == OPTION_TXT_LOSSY)
			syntax = CONFIG_TEXT_LOSSY;
		else if (option != OPTION_TXT)
			return cli_bad_option("encode", option, argv);
	}
	if (argc - optind != 1)
		return cli_misuse("encode", "name one config file, or - for stdin");
	return encode(argv[optind], syntax);
}
