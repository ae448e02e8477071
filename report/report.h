/* What `tracetap report` and `tracetap dump` print. */
#pragma once

#include <stdio.h>

#include "report/focus.h"

#define REPORT_ALL_ROWS SIZE_MAX
#define REPORT_ANY_WIDTH (SIZE_MAX / 2)

struct report_options {
	struct focus_options focus;
	bool as_json;
	/* These are for report_print alone. */
	size_t top; /* 0: the usual number of rows */
	size_t width;
	bool has_colour;
};

/* Each can be done once with a reader. Failures to write are left in `out`. */
int report_print(struct reader *reader, const struct report_options *options, FILE *out,
		 struct error *err);
/* The reader must have been opened with details. */
int dump_print(struct reader *reader, const struct report_options *options, FILE *out,
	       struct error *err);
