/* A few process ids, from the command line or from a trace. */
#pragma once

#include "base/span.h"

#define MOST_LISTED_PIDS 256

struct pid_set {
	int32_t items[MOST_LISTED_PIDS];
	size_t count;
};

bool pid_set_add(struct pid_set *list, int32_t pid); /* false: it is full */
/* Adds "812,940". False: the text has another form, or the list is full. */
bool pid_set_parse(struct pid_set *list, struct span text);
bool pid_set_has(const struct pid_set *list, int32_t pid);
