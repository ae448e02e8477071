#include "collector/commands/commands.h"
#include "collector/commands/reading.h"

static const struct reading_command report_command = {
	.name = "report",
	.usage = "Usage: tracetap report [OPTION...] TRACE\n"
		 "Summarise a trace: losses, CPU load, processes, wake-up latency, functions,\n"
		 "files, slices, counters, system calls, and the events that take the most room.\n"
		 "\n"
		 "  --json              print JSON, for scripts\n"
		 "  --html              print a web page with charts, which needs no other file\n"
		 "  --folded cpu|blocked   print the call stacks for flame graph tools, in\n"
		 "                      samples on the CPU or microseconds blocked\n"
		 "  --top N             show N rows in each table; 0 shows all\n"
		 "  --wide              do not cut long names and paths to fit\n",
	.options = READING_MACHINE | READING_PID | READING_PERIOD | READING_JSON | READING_HTML |
		   READING_TOP | READING_WIDE | READING_FOLDED,
	.print = report_print,
};

int command_report(int argc, char **argv)
{
	return reading_command_run(&report_command, argc, argv);
}
