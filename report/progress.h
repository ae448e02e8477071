/* A line on the terminal that says how far a long job is. */
#pragma once

#include <stdint.h>

/* All zero shows nothing. */
struct progress {
	void (*show)(const char *line); /* NULL erases the line */
	uint64_t due_ns;
};

/* Says nothing in the first half second. `total` is 0 if it is unknown; `done` is then in bytes. */
void progress_update(struct progress *progress, const char *doing, uint64_t done, uint64_t total);
void progress_erase(const struct progress *progress);
