/* Gives the events of all batches in time order. Only those that cover the moment are in memory. */
#pragma once

#include "report/read/batches.h"

#define MERGE_UPCOMING 4

struct merge {
	struct batches *batches;
	size_t next_batch;
	ARRAY(struct merge_run) runs; /* spent ones too */
	size_t live_runs, spent_run;
	/* A tournament of the runs: node n holds the earlier of 2n and 2n + 1, and 1 the winner. */
	struct merge_node *nodes;
	size_t leaf_count;
	ARRAY(struct merge_slot *) slots; /* all of them */
	struct merge_slot *idle_slots;
	size_t memory;
	bool has_current;
	int64_t time;
	const struct event *upcoming; /* NULL, or MERGE_UPCOMING that come soon, for prefetching */
};

void merge_init(struct merge *merge, struct batches *batches);
void merge_clear(struct merge *merge);
/* The event lasts until the next call. NULL at the end, and after a failure. */
const struct event *merge_next(struct merge *merge);
/* The kernel symbol with this index, for the last event. */
const struct name *merge_symbol(const struct merge *merge, uint64_t index);
