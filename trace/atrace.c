#include "trace/atrace.h"

#include <stdio.h>
#include <stdlib.h>

static const char table[] =
#include "protos/atrace_categories.inc"
	;

/* Copies the text before the next of `ends`, and returns what follows that separator. */
static const char *take_word(const char *from, const char *ends, char *word, size_t size)
{
	size_t length = strcspn(from, ends);

	snprintf(word, size, "%.*s", (int)length, from);
	return from + length + 1;
}

bool atrace_next_category(struct atrace_category *category)
{
	const char *at = category->next_row ?: table;
	char bit[4];

	if (!*at)
		return false;
	at = take_word(at, "\t", category->name, sizeof(category->name));
	at = take_word(at, "\t", bit, sizeof(bit));
	at = take_word(at, "\t", category->subject, sizeof(category->subject));
	category->tag_bit = bit[0] == '-' ? ATRACE_NO_TAG : atoi(bit);
	category->next_row = strchr(at, '\n') + 1;
	category->events = span_of(at, at[0] == '-' ? 0 : category->next_row - at);
	return true;
}

bool atrace_find_category(const char *name, struct atrace_category *category)
{
	*category = (struct atrace_category){ 0 };
	while (atrace_next_category(category))
		if (strcmp(category->name, name) == 0)
			return true;
	return false;
}

bool atrace_take_event(struct span *events, struct atrace_event *event)
{
	const char *first = (const char *)events->data;

	if (!events->size)
		return false;
	const char *rest = take_word(first, "/", event->group, sizeof(event->group));
	rest = take_word(rest, " \n", event->name, sizeof(event->name));
	*events = span_of(rest, events->size - (rest - first));
	return true;
}
