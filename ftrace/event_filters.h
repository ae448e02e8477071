/* --filter and --exclude, which narrow what all the blocks of a config have selected. */
#pragma once

#include "ftrace/selection.h"

/* `request` is EVENT:EXPRESSION, and must outlive the plan. It selects the event too. */
int select_filter(struct selection *selection, const char *request);
/* Comes after the filters. */
int select_exclusion(struct selection *selection, const char *text);
