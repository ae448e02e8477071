#include "collector/commands/commands.h"
#include "collector/commands/reading.h"

static const struct reading_command explain_command = {
	.name = "explain",
	.usage = "Usage: tracetap explain [OPTION...] TRACE\n"
		 "Say where the time of a slice, a thread or the recorded command went, who\n"
		 "held it up, and along which chain of threads. Record with --explain first.\n"
		 "With no option it takes the recorded command, else what fired the trigger,\n"
		 "else the slowest slices.\n"
		 "\n"
		 "  --slice NAME        the slowest slices of this name or shell pattern\n"
		 "  --tid TID[,TID...]  these threads\n"
		 "  --top N             at most N slices or threads (3); 0 for all\n"
		 "  --json              print JSON, for scripts\n"
		 "  --html              print a web page with charts, which needs no other file\n"
		 "  --wide              do not cut long names and paths to fit\n",
	.options = READING_MACHINE | READING_PID | READING_PERIOD | READING_JSON | READING_HTML |
		   READING_TOP | READING_WIDE | READING_TID | READING_SLICE,
	.print = explain_print,
};

int command_explain(int argc, char **argv)
{
	return reading_command_run(&explain_command, argc, argv);
}
