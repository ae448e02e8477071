/* Lays a summary out for people. */
#pragma once

#include "report/show/terminal.h"

/* `top` is the most rows that a table has; with 0, each has its own usual number. */
void sections_print(const struct terminal *terminal, const json_t *summary, size_t top);
