/* The Functions sections of a report. */
#pragma once

#include "report/show/terminal.h"

/* `functions` is the summary's. `top` is the number of rows, or 0 for the usual. */
void function_sections_print(const struct terminal *terminal, const json_t *functions, size_t top);
