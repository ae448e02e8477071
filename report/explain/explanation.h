/* Everything that `tracetap explain` says, as the JSON that docs/explain.md describes. */
#pragma once

#include "report/json_values.h"
#include "report/report.h"

/* It makes a replay of its own, before or after others. NULL: see the reader's diagnostics. */
json_t *explanation_make(struct reader *reader, const struct report_options *options);
/*
 * The own time of the threads within the focus of `options`, by program and kind:
 * {"cc1": {"running": 12, "disk": 3}}. NULL as above.
 */
json_t *explanation_totals(struct reader *reader, const struct report_options *options);
