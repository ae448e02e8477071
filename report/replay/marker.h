/* Reads the text of an atrace marker, such as "B|123|draw". */
#pragma once

#include "report/read/event.h"

struct marker {
	struct mark mark;
	int32_t pid;	   /* as written; 0 if it is left out */
	bool is_of_thread; /* then the writing thread is in that process */
};

/* Without the newlines and NULs at its end. */
struct span marker_trim(struct span text);
/* False for text of any other form. */
bool marker_parse(struct span text, struct name_pool *names, struct marker *marker);
