/* Decodes a bundle of one CPU's kernel events. */
#pragma once

#include "base/array.h"
#include "report/read/event_types.h"

/* All zero is an empty one. It is meant to be used for one bundle after another. */
struct event_list {
	ARRAY(struct event) events; /* a few ascending runs, in the bundle's own clock */
	ARRAY(const struct name *) comms;
	bool is_damaged;
};

/* The events borrow from `bundle`. Without `types`, only their kinds and times are of use. */
void bundle_list_events(struct span bundle, struct event_list *list, struct event_types *types,
			struct trouble *trouble);
void event_list_clear(struct event_list *list);
