/* Reads an atrace marker: a text such as "B|123|draw", or the event of an Android driver. */
#pragma once

#include "report/read/event.h"

struct marker {
	struct mark mark;
	int32_t pid;	   /* as written; 0 if it is left out */
	bool is_of_thread; /* then the writing thread is in that process */
};

enum marker_form {
	MARKER_VALID,
	MARKER_MALFORMED,
	MARKER_PLAIN_TEXT, /* not meant as one */
};

/* Without the newlines and NULs at its end. */
struct span marker_trim(struct span text);
enum marker_form marker_parse(const struct event *event, struct name_pool *names,
			      struct marker *marker);
