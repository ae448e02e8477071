/* One event of a dump, and its two spellings. */
#pragma once

#include <stdio.h>

#include "report/read/fields.h"

#define LINE_UNKNOWN (-1)

struct dump_line {
	int64_t timestamp, time; /* by the trace's clock, and from its start */
	int32_t cpu, pid, tid;	 /* or LINE_UNKNOWN */
	const struct name *thread_name;
	enum event_context context;
	struct span event;
	struct fields fields; /* neighbours with one name make a list */
};

void dump_line_print(const struct dump_line *line, FILE *out);
bool dump_line_print_json(const struct dump_line *line, FILE *out); /* false: out of memory */
