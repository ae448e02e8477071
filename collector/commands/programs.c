#include "collector/commands/programs.h"

#include <signal.h>

#include "base/cleanup.h"
#include "base/version.h"
#include "collector/commands/cli.h"
#include "collector/commands/commands.h"
#include "collector/record/readiness.h"
#include "producers/caller.h"
#include "producers/channel.h"
#include "producers/relay/relay.h"

static bool has_argument(int argc, char **argv, const char *wanted)
{
	for (int i = 1; i < argc; i++)
		if (strcmp(argv[i], wanted) == 0)
			return true;
	return false;
}

/* To perfetto, the words after -- are categories like any others. */
static int run_perfetto(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		if (strcmp(argv[i], "--") != 0)
			continue;
		memmove(&argv[i], &argv[i + 1], (size_t)(argc-- - i) * sizeof(*argv));
		break;
	}
	return command_record(argc, argv);
}

/* Through the producer socket, as the original, so that any user may. */
static int run_trigger_perfetto(int argc, char **argv)
{
	bool wants_help = has_argument(argc, argv, "-h") || has_argument(argc, argv, "--help");
	struct error err;

	if (wants_help || argc < 2) {
		fputs("Usage: trigger_perfetto TRIGGER...\n\n"
		      "Fires these triggers in every recording whose trigger_config has them.\n",
		      wants_help ? stdout : stderr);
		return cli_finish_output(wants_help ? EXIT_OK : EXIT_FAILED);
	}
	return caller_fire_triggers(producer_socket_path(), argv + 1, (size_t)argc - 1, &err) < 0
		       ? cli_fail(&err)
		       : EXIT_OK;
}

/* Its sources are built into the service. Scripts still start it, and later stop it. */
static int run_traced_probes(int argc, char **argv)
{
	AUTO(readiness_release) struct readiness readiness;
	int status = EXIT_OK;
	struct error err;
	sigset_t ending;

	readiness_init(&readiness, -1);
	if (has_argument(argc, argv, "--version") || has_argument(argc, argv, "--help")) {
		puts("tracetap " TRACETAP_VERSION ": traced_probes only waits to be stopped");
		return cli_finish_output(EXIT_OK);
	}
	if (has_argument(argc, argv, "--cleanup-after-crash"))
		return EXIT_OK;

	int side = has_argument(argc, argv, "--background")
			   ? readiness_go_to_background(&readiness, true, &status, &err)
			   : 1;
	if (side <= 0)
		return side < 0 ? cli_fail(&err) : status;
	sigemptyset(&ending);
	sigaddset(&ending, SIGTERM);
	sigaddset(&ending, SIGINT);
	sigprocmask(SIG_BLOCK, &ending, NULL);
	readiness_ready(&readiness);
	sigwait(&ending, &status);
	return EXIT_OK;
}

static const struct {
	const char *name;
	int (*run)(int argc, char **argv);
} programs[] = {
	{ "perfetto", run_perfetto },
	{ "trigger_perfetto", run_trigger_perfetto },
	{ "traced", command_serve },
	{ "traced_probes", run_traced_probes },
};

int program_dispatch(int argc, char **argv)
{
	const char *called = argc > 0 ? argv[0] : "";

	if (strcmp(called, RELAY_PROGRAM) == 0)
		return relay_main(argc, argv);
	called = strrchr(called, '/') ? strrchr(called, '/') + 1 : called;
	for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
		if (strcmp(called, programs[i].name) == 0)
			return programs[i].run(argc, argv);
	for (size_t i = 0; argc > 1 && i < ARRAY_SIZE(programs); i++)
		if (strcmp(argv[1], programs[i].name) == 0)
			return programs[i].run(argc - 1, argv + 1);
	return command_dispatch(argc, argv);
}
