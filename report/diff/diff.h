/* What changed between a good trace and a bad one. */
#pragma once

#include "report/diff/run.h"

/* Returns 1 if something got worse by more than --fail-over allows, else 0, or an error. */
int diff_print(struct reader *readers[SIDES], const char *names[SIDES],
	       const struct report_options *options, FILE *out, struct error *err);
