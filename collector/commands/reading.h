/* What report and dump have in common: their options, and the way from a path to the output. */
#pragma once

#include "report/report.h"

struct reading_command {
	const char *name;
	const char *usage; /* up to the options that both have */
	bool has_tables;   /* so it takes --top and --wide */
	bool wants_details;
	int (*print)(struct reader *reader, const struct report_options *options, FILE *out,
		     struct error *err);
};

int reading_command_run(const struct reading_command *command, int argc, char **argv);
