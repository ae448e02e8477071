/* A list of names for a message. All zero is an empty one. */
#pragma once

#include "base/array.h"

struct names {
	ARRAY(char *) list;
};

/* Copies the name, unless it is there already or memory is short. */
void names_add(struct names *names, const char *name);
void names_clear(struct names *names);

struct names_text {
	char text[400];
};

/* "a, b, c and 5 more" */
struct names_text names_brief(const struct names *names, size_t most);
