/* Everything that a report says, as the JSON that docs/report.md describes. */
#pragma once

#include "report/focus.h"
#include "report/json_values.h"

/* Lists are whole, but for the `worst` wake-ups and steps. NULL: see the reader's diagnostics. */
json_t *summary_make(struct reader *reader, const struct focus_options *options, size_t worst);
