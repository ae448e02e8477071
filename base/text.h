/* Text that comes from users and traced programs. */
#pragma once

#include <stdio.h>

#include "base/span.h"

/* A new string in which control characters and bytes that are not UTF-8 are spelled \xNN. */
char *text_escape(struct span text);
void text_print_escaped(FILE *out, struct span text);

/* Finds what a misspelt name was meant to be: set `typed`, offer each known name, read `best`. */
struct suggestion {
	const char *typed;
	const char *best; /* borrowed from the offers; NULL while none is close */
	size_t distance;
};

/* True if `name` became the best. */
bool suggestion_offer(struct suggestion *suggestion, const char *name);
