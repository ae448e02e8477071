/* tracetap list, flush, snapshot, trigger and stop. */
#include <getopt.h>
#include <stdio.h>

#include "collector/commands/cli.h"
#include "collector/commands/commands.h"
#include "collector/control/actions.h"

static const char usage[] =
	"Usage: tracetap list [--json]\n"
	"       tracetap flush [RECORDING]\n"
	"       tracetap snapshot [-o FILE|- [--no-clobber]] [RECORDING]\n"
	"       tracetap trigger NAME [RECORDING]\n"
	"       tracetap stop [RECORDING]\n"
	"\n"
	"Controls running recordings, and returns when the work is done. RECORDING is a\n"
	"name or a pid, also written --name NAME or --pid PID. It may be left out when\n"
	"only one is running; a trigger then goes to all.\n"
	"\n"
	"  list      shows each recording's state, events, losses and output\n"
	"  flush     writes all that has happened so far into a streamed file\n"
	"  snapshot  saves the ring while recording goes on; without -o, beside the output\n"
	"  trigger   fires a trigger of the config's trigger_config\n"
	"  stop      finishes the trace\n";

struct arguments {
	const char *wanted, *output_path;
	bool json, no_clobber, wants_help;
};

static int parse(struct arguments *arguments, int argc, char **argv)
{
	static const struct option options[] = {
		{ "out", required_argument, NULL, 'o' },
		{ "no-clobber", no_argument, NULL, 'N' },
		{ "name", required_argument, NULL, 'R' },
		{ "pid", required_argument, NULL, 'R' },
		{ "json", no_argument, NULL, 'J' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};

	for (int option; (option = getopt_long(argc, argv, ":o:h", options, NULL)) != -1;) {
		if (option == 'o')
			arguments->output_path = optarg;
		else if (option == 'R')
			arguments->wanted = optarg;
		else if (option == 'N')
			arguments->no_clobber = true;
		else if (option == 'J')
			arguments->json = true;
		else if (option == 'h')
			arguments->wants_help = true;
		else
			return cli_bad_option(argv[0], option, argv);
	}
	return EXIT_OK;
}

int command_control(int argc, char **argv)
{
	const char *command = argv[0];
	bool lists = strcmp(command, "list") == 0;
	bool snapshots = strcmp(command, "snapshot") == 0;
	bool triggers = strcmp(command, "trigger") == 0;
	struct arguments arguments = { 0 };

	if (parse(&arguments, argc, argv) != EXIT_OK)
		return EXIT_FAILED;
	if (arguments.wants_help) {
		fputs(usage, stdout);
		return cli_finish_output(EXIT_OK);
	}
	if (triggers && optind == argc)
		return cli_misuse(command, "the trigger's name is missing");

	const char *trigger_name = triggers ? argv[optind++] : NULL;
	if (!lists && !arguments.wanted && optind < argc)
		arguments.wanted = argv[optind++];
	if (optind < argc)
		return cli_misuse(command, "unexpected argument '%s'", argv[optind]);
	if ((arguments.json && !lists) ||
	    ((arguments.output_path || arguments.no_clobber) && !snapshots))
		return cli_misuse(command, "that option belongs to another command");

	if (lists)
		return action_list(arguments.json);
	if (snapshots)
		return action_snapshot(arguments.wanted, arguments.output_path,
				       arguments.no_clobber, false);
	if (triggers)
		return action_trigger(arguments.wanted, trigger_name);
	return strcmp(command, "flush") == 0 ? action_flush(arguments.wanted)
					     : action_stop(arguments.wanted);
}
