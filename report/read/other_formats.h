/* Tells formats that are not read by their first bytes. */
#pragma once

#include "base/span.h"

/* What it is and what does read it, to follow "not a Perfetto trace: ". NULL if it is none of them.
 */
const char *other_format_explain(struct span start);
