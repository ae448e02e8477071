#include "collector/commands/commands.h"

#include "base/macros.h"
#include "base/text.h"

static const struct {
	const char *name;
	int (*run)(int argc, char **argv);
} commands[] = {
	{ "record", command_record },	{ "check", command_check },
	{ "encode", command_encode },	{ "events", command_events },
	{ "report", command_report },	{ "explain", command_explain },
	{ "dump", command_dump },	{ "open", command_open },
	{ "diff", command_diff },	{ "list", command_control },
	{ "flush", command_control },	{ "snapshot", command_control },
	{ "trigger", command_control }, { "stop", command_control },
	{ "recover", command_recover }, { "serve", command_serve },
	{ "convert", command_convert },
};

int command_dispatch(int argc, char **argv)
{
	if ((argc == 2 || argc == 3) && strcmp(argv[1], "help") == 0)
		return command_dispatch(3,
					(char *[]){ argv[0], argv[2] ?: "record", "--help", NULL });
	for (size_t i = 0; argc > 1 && i < ARRAY_SIZE(commands); i++)
		if (strcmp(argv[1], commands[i].name) == 0)
			return commands[i].run(argc - 1, argv + 1);
	return command_record(argc, argv);
}

const char *command_nearest(const char *word)
{
	struct suggestion nearest = { .typed = word };

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		suggestion_offer(&nearest, commands[i].name);
	return nearest.distance > 0 && nearest.distance <= 1 + (strlen(word) > 5) ? nearest.best
										  : NULL;
}
