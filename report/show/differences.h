/* What `tracetap diff` prints in a terminal. */
#pragma once

#include "report/show/terminal.h"

/* `top` is the number of rows, or 0 for the usual. */
void differences_show(const struct terminal *terminal, const json_t *diff, size_t top);
