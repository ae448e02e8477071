/* A web page that needs no other file: its data as JSON, and the scripts that draw it. */
#pragma once

#include <stdio.h>

#include "report/json_values.h"

#define PAGE_MOST_BYTES (2 * MIB)

/* One try at making the data small enough. */
struct page_draft {
	unsigned halvings;
	json_t *left_out;
	bool has_cut_texts;
};

struct page_recipe {
	const char *title;
	const char *script;
	json_t *(*make_data)(void *context, struct page_draft *draft);
	void *context;
	const json_t *headlines; /* texts that are shown even where scripts do not run */
};

/* Makes the data again, with everything halved, until it fits. False: out of memory. */
bool page_print(const struct page_recipe *recipe, FILE *out);

/* How many things there is room for, given how many there usually are. At least one. */
size_t page_room(const struct page_draft *draft, size_t usual);
/* Says what was left out, if anything: "the last 3 of 13 files". */
void page_leave_out(struct page_draft *draft, size_t kept, size_t count, const char *what);
/* A copy in which long texts are cut, and every list has at most `most_items`. */
json_t *page_trimmed(struct page_draft *draft, const json_t *value, size_t most_items);
/* The first rows of a list, copied, with a word about the rest. */
json_t *page_rows(struct page_draft *draft, const json_t *list, size_t usual, const char *what);
