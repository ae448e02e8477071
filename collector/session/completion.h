/* Who is waiting for a piece of work. Embedded in the waiter, which lives until it is told. */
#pragma once

#include "base/error.h"

struct completion {
	/* `failure` is NULL on success. `result`, for the user, may be NULL. */
	void (*done)(void *context, const struct error *failure, const char *result);
	void *context;
	struct completion *next;
};

/* NULL is fine. */
static inline void completion_add(struct completion **list, struct completion *completion)
{
	while (*list)
		list = &(*list)->next;
	*list = completion;
}

/* Empties the list first, so that a waiter may join it again. */
static inline void completion_finish(struct completion **list, const struct error *failure,
				     const char *result)
{
	struct completion *next = *list;

	*list = NULL;
	while (next) {
		struct completion *completion = next;

		next = completion->next;
		completion->next = NULL;
		completion->done(completion->context, failure, result);
	}
}
