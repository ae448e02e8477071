#include "collector/commands/programs.h"

#include "collector/commands/commands.h"
#include "producers/channel.h"
#include "producers/relay/relay.h"

int program_dispatch(int argc, char **argv)
{
	if (argc > 0 && strcmp(argv[0], RELAY_PROGRAM) == 0)
		return relay_main(argc, argv);
	return command_dispatch(argc, argv);
}
