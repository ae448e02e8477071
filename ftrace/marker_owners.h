/*
 * Which of the host's processes a marker means. A program in a pid namespace writes the pid that it
 * has there. Any other program may name whichever process it likes.
 */
#pragma once

#include "base/map.h"
#include "trace/seen.h"

struct marker_owners {
	bool sees_host; /* else /proc cannot tell, and markers are left as they are */
	struct map births, answers;
};

void marker_owners_init(struct marker_owners *owners);
void marker_owners_clear(struct marker_owners *owners); /* all zero is fine */

/* New tasks tell of writers that are gone by the time their markers are read. Repeats are fine. */
void marker_owners_learn(struct marker_owners *owners, const struct task_change *changes,
			 size_t count);
/* False if marker_owners_find would have to work it out, from what it has learnt by then. */
bool marker_owners_know(const struct marker_owners *owners, int32_t tid, int32_t pid);
int32_t marker_owners_find(struct marker_owners *owners, int32_t tid, int32_t pid);
