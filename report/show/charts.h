/* The two pictures of a report. Each takes its member of the summary. */
#pragma once

#include "report/show/terminal.h"

/* With more than `most_rows` CPUs, neighbours share a row. */
void chart_load(const struct terminal *terminal, const json_t *load, size_t most_rows);
void chart_histogram(const struct terminal *terminal, const json_t *wakeups);
