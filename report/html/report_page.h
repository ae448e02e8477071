/* The page of `report --html` and `explain --html`. */
#pragma once

#include "report/report.h"

/* Unless it `must_explain`, a trace with nothing to explain still gets a page. */
int report_page_print(struct reader *reader, const struct report_options *options,
		      bool must_explain, FILE *out, struct error *err);
