/* The fields of a sample's line in a dump. */
#pragma once

#include "report/dump/line.h"

/* Holds the texts of the current line. */
struct sample_fields {
	struct diagnostics *diagnostics;
	bool wants_offsets;
	char *text;
};

void sample_fields_init(struct sample_fields *sample, struct diagnostics *diagnostics,
			bool wants_offsets);
void sample_fields_clear(struct sample_fields *sample);
void sample_fields_add(struct sample_fields *sample, struct dump_line *line,
		       const struct event *event);
