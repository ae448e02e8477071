/* What `tracetap report`, `explain` and `dump` print. */
#pragma once

#include <stdio.h>

#include "report/focus.h"

#define REPORT_ALL_ROWS SIZE_MAX
#define REPORT_ANY_WIDTH (SIZE_MAX / 2)

/* Shell patterns, of which any may match. */
struct pattern_list {
	const char *items[64];
	size_t count;
};

struct report_options {
	const char *path; /* of the trace as it was typed; "-" or NULL for stdin */
	struct reader_options reader;
	struct focus_options focus;
	struct pid_set tids;
	struct pattern_list comms, events;
	const char *slice;
	bool as_json, as_html;
	/* For diff. */
	bool by_time, has_fail_over;
	double fail_over; /* percent */
	/* These are for report_print alone. */
	const char *folded; /* the profile to print as folded stacks instead, or NULL */
	size_t top;	    /* 0: the usual number of rows */
	size_t width;
	bool has_colour;
};

/* Each can be done once with a reader. Failures to write are left in `out`. */
int report_print(struct reader *reader, const struct report_options *options, FILE *out,
		 struct error *err);
int explain_print(struct reader *reader, const struct report_options *options, FILE *out,
		  struct error *err);
/* The reader must have been opened with details. */
int dump_print(struct reader *reader, const struct report_options *options, FILE *out,
	       struct error *err);
