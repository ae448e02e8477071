/* Android's atrace categories: a tag that programs test, kernel events, or both. */
#pragma once

#include "base/span.h"

#define ATRACE_NO_TAG (-1)
#define ATRACE_TAG_BIT_APP 12 /* set for atrace_apps; no category has it */

struct atrace_category {
	char name[64];
	int tag_bit; /* its tag is 1 << tag_bit; or ATRACE_NO_TAG */
	char subject[48];
	struct span events; /* for atrace_take_event */
	const char *next_row;
};

/*
 * Adds a vendor's categories, and its events to those that exist: each name is on a line, with its
 * events indented below. Lines that make no sense are passed over. Android's own file of them is
 * read by itself, unless this comes first.
 */
void atrace_add_vendor_categories(const char *text);

/* Steps through the categories in order, from one that is all zero. False after the last. */
bool atrace_next_category(struct atrace_category *category);
bool atrace_find_category(const char *name, struct atrace_category *category);

/* The name "*" stands for the group's events that have a typed form. */
struct atrace_event {
	char group[64];
	char name[128];
};

/* Consumes the first of a category's kernel events. False when there is none left. */
bool atrace_take_event(struct span *events, struct atrace_event *event);
