/* Android's atrace program, which tells apps and services which markers to write. */
#pragma once

#include "ftrace/plan.h"

/* A new string with the program's path; NULL if this machine has none. */
char *android_find_atrace(void);

/* These wait for the program, for at most `timeout_ms`. What it printed is part of the error. */
int android_start_atrace(const struct ftrace_plan *plan, uint64_t timeout_ms, struct error *err);
int android_stop_atrace(const struct ftrace_plan *plan, uint64_t timeout_ms, struct error *err);
