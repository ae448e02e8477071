#include "collector/commands/commands.h"
#include "collector/commands/reading.h"

static const struct reading_command dump_command = {
	.name = "dump",
	.usage = "Usage: tracetap dump [OPTION...] TRACE\n"
		 "Print a trace's events in time order, one to a line:\n"
		 "seconds from the start, CPU, pid, tid, thread, event, and name=value fields.\n"
		 "\n"
		 "  --json              print JSON Lines\n"
		 "  --event PATTERN     only these events: sched_switch, 'ext4/*', 'slice*'\n"
		 "  --tid TID[,TID...]  only these threads\n"
		 "  --comm PATTERN      only threads with such a name\n",
	.options = READING_MACHINE | READING_PID | READING_PERIOD | READING_JSON | READING_TID |
		   READING_COMM | READING_EVENT,
	.wants_details = true,
	.print = dump_print,
};

int command_dump(int argc, char **argv)
{
	return reading_command_run(&dump_command, argc, argv);
}
