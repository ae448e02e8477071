/* Event names as users type them, and what a wrong one was meant to be. */
#pragma once

#include "base/span.h"
#include "kernel/tracefs/tracefs.h"

#define EVENT_NAME_CHARACTERS "_-."

/* "group/name", "group:name" as the kernel spells it, or a bare name, each perhaps a pattern. */
struct event_name {
	char group[NAME_MAX];
	char name[NAME_MAX];
	bool is_bare;
};

/* Takes off blanks, and what a path in tracefs has around the name. */
struct tracefs_path event_name_tidy(struct span text);
/* False if it is no such name, or could leave the events directory. */
bool event_name_parse(const char *text, struct event_name *parsed);
bool event_name_is_markers(const struct event_name *event);

enum spelling_place {
	SPELT_AS_EVENT,
	SPELT_AS_CATEGORY,
	SPELT_AS_TRIGGER, /* only a single event will do */
};

/* The words to follow "did you mean"; empty if nothing is close. */
struct tracefs_path spelling_guess(struct tracefs_instance *top, const struct event_name *typed,
				   enum spelling_place place);
