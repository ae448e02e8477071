/* Stacks as lines for flame graph tools: "thread;outermost;...;leaf WEIGHT". */
#pragma once

#include <stdio.h>

#include "report/focus.h"

/* The weight is microseconds for "blocked", else samples. Failures are in the diagnostics. */
void folded_print(struct reader *reader, const struct focus_options *options, const char *profile,
		  FILE *out);
