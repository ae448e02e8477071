/* Doubly linked lists whose links lie in their items. An item can be in several at once. */
#pragma once

#include <stddef.h>

/* All zero is an empty one, and it may be moved. */
#define LIST_OF(tag)                      \
	struct {                          \
		struct tag *first, *last; \
	}

#define LIST_LINKS(tag)                      \
	struct {                             \
		struct tag *next, *previous; \
	}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define LIST_INSERT_BEFORE(list, successor, item, links)                                         \
	do {                                                                                     \
		__typeof__(item) item_ = (item), next_ = (successor);                            \
		item_->links.next = next_;                                                       \
		item_->links.previous = next_ ? next_->links.previous : (list)->last;            \
		*(next_ ? &next_->links.previous : &(list)->last) = item_;                       \
		*(item_->links.previous ? &item_->links.previous->links.next : &(list)->first) = \
			item_;                                                                   \
	} while (0)

#define LIST_PREPEND(list, item, links) LIST_INSERT_BEFORE(list, (list)->first, item, links)
#define LIST_APPEND(list, item, links) LIST_INSERT_BEFORE(list, NULL, item, links)

#define LIST_REMOVE(list, item, links)                                                           \
	do {                                                                                     \
		__typeof__(item) next_ = (item)->links.next, previous_ = (item)->links.previous; \
		*(next_ ? &next_->links.previous : &(list)->last) = previous_;                   \
		*(previous_ ? &previous_->links.next : &(list)->first) = next_;                  \
	} while (0)

#define LIST_FOREACH(item, list, links) for (item = (list)->first; item; item = item->links.next)
/* NOLINTEND(bugprone-macro-parentheses) */
