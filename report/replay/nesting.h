/* Pairs the ends of slices with their beginnings. */
#pragma once

#include "report/replay/replay.h"

struct slice {
	const struct name *name, *category;
	const struct thread *thread; /* that began it; may be NULL */
	int64_t start, duration;
	uint64_t thread_time, instructions; /* used within it; 0 if the trace does not say */
	bool has_thread_time, has_instructions, is_hidden;
};

struct nesting {
	struct diagnostics *diagnostics;
	struct map stacks; /* only those with open slices */
	size_t open_count;
};

void nesting_init(struct nesting *nesting, struct diagnostics *diagnostics);
void nesting_clear(struct nesting *nesting);
/* True if the step finishes a slice. An instant is one that takes no time. */
bool nesting_take(struct nesting *nesting, const struct step *step, struct slice *slice);
/* Shows the slices that have not ended, whose duration is 0. */
void nesting_visit_open(const struct nesting *nesting,
			void (*visit)(void *context, const struct slice *slice), void *context);
