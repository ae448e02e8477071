/* Android's atrace categories: a tag that programs test, kernel events, or both. */
#pragma once

#include "base/span.h"

#define ATRACE_NO_TAG (-1)
#define ATRACE_TAG_BIT_APP 12 /* set for atrace_apps; no category has it */

struct atrace_category {
	char name[24];
	int tag_bit; /* its tag is 1 << tag_bit; or ATRACE_NO_TAG */
	char subject[48];
	struct span events; /* for atrace_take_event */
	const char *next_row;
};

/* Steps through the categories by name, from one that is all zero. False after the last. */
bool atrace_next_category(struct atrace_category *category);
bool atrace_find_category(const char *name, struct atrace_category *category);

/* The name "*" stands for the group's events that have a typed form. */
struct atrace_event {
	char group[32];
	char name[64];
};

/* Consumes the first of a category's kernel events. False when there is none left. */
bool atrace_take_event(struct span *events, struct atrace_event *event);
