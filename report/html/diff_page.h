/* The page of `diff --html`. */
#pragma once

#include <stdio.h>

#include "report/json_values.h"
#include "report/summary/profiles.h"

/* `diff` is what --json prints. False: out of memory. */
bool diff_page_print(const json_t *diff, const struct profiles *good, const struct profiles *bad,
		     FILE *out);
