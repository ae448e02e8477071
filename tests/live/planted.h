/* What `tracetap explain` must say of the stalls that tests/programs/stalls.c plants. */
#pragma once

#include "tests/support/shell.h"
#include "tests/support/test.h"
#include "tests/support/trace_file.h"

/* Runs the program, and leaves its pid for planted_assert. */
const char *planted_command(const char *names);
/* The largest row of its slice has the right kind, culprit and path. */
void planted_assert(const char *trace, const char *stall);
/* Plants them all, and asserts that for each. What cannot be planted is a skip. */
void planted_stalls_check(bool with_memory, bool is_beside_load);
