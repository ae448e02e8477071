#include <stdio.h>
#include <string.h>

#include "collector/commands/cli.h"
#include "collector/commands/commands.h"

#pragma weak command_record
#pragma weak command_check
#pragma weak command_encode
#pragma weak command_events
#pragma weak command_report
#pragma weak command_dump
#pragma weak command_control

static const struct command {
	const char *name;
	int (*run)(int argc, char **argv);
} commands[] = {
	{ "record", command_record },	 { "check", command_check },
	{ "encode", command_encode },	 { "events", command_events },
	{ "report", command_report },	 { "dump", command_dump },
	{ "list", command_control },	 { "flush", command_control },
	{ "snapshot", command_control }, { "trigger", command_control },
	{ "stop", command_control },
};

int main(int argc, char **argv)
{
	/* A message reaches a shared log in one write. */
	setvbuf(stderr, NULL, _IOLBF, 0);
	for (size_t i = 0; argc > 1 && i < ARRAY_SIZE(commands); i++)
		if (strcmp(argv[1], commands[i].name) == 0)
			return commands[i].run(argc - 1, argv + 1);
	return command_record(argc, argv);
}
