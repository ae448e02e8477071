/* Lays an explanation out for people. */
#pragma once

#include "report/show/terminal.h"

/* `trace_path` is as it was typed, for the commands that it suggests. */
void explanation_show(const struct terminal *terminal, const json_t *explanation,
		      const char *trace_path);
