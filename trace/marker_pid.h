/* The pid in the text of an atrace marker, such as "B|123|draw". */
#pragma once

#include <inttypes.h>
#include <stdio.h>

#include "base/span.h"

#define MARKER_PID_AT 2
#define MARKER_PID_GROWTH 10 /* the most that marker_pid_replace adds, with its NUL */

struct marker_pid {
	int32_t pid; /* 0 if the text has none */
	size_t end;
};

static inline struct marker_pid marker_pid_find(struct span text)
{
	struct marker_pid found = { .end = MARKER_PID_AT };

	if (text.size <= MARKER_PID_AT || text.data[1] != '|' ||
	    !byte_is_any_of(text.data[0], "BECSFGHIN"))
		return found;
	for (; found.end < text.size && text.data[found.end] != '|' && text.data[found.end] != '\n';
	     found.end++) {
		uint8_t digit = (uint8_t)(text.data[found.end] - '0');

		if (digit > 9 || found.pid > INT32_MAX / 100)
			return (struct marker_pid){ 0 };
		found.pid = found.pid * 10 + digit;
	}
	return found;
}

/* Writes `text` with a positive `pid` in place of the one found, and returns the end. */
static inline uint8_t *marker_pid_replace(struct span text, struct marker_pid found, int32_t pid,
					  uint8_t *out)
{
	out += sprintf((char *)out, "%c|%" PRId32, text.data[0], pid);
	return mempcpy(out, text.data + found.end, text.size - found.end);
}
