/* Decodes a bundle of one CPU's kernel events. */
#pragma once

#include "base/array.h"
#include "report/read/clock_map.h"
#include "report/read/event_types.h"
#include "report/read/message.h"

/* All zero is an empty one. It is meant to be used for one bundle after another. */
struct event_list {
	ARRAY(struct event) events; /* a few ascending runs, in the bundle's own clock */
	ARRAY(const struct name *) comms;
	bool is_damaged;
};

/* Reads the fields of a bundle, and of its events only the times. It learns described types. */
struct period bundle_survey(struct span bundle, struct message *fields, struct event_types *types);
/* The events borrow from `bundle`. */
void bundle_list_events(struct span bundle, struct event_list *list, struct event_types *types);
void event_list_clear(struct event_list *list);
