/*
 * Where a trace's events are, in batches that are each loaded as a whole. A bundle of kernel events
 * is a batch, and stays in the trace's file if it can be read from there again. Other events are
 * sorted a megabyte at a time and cut into batches, which go to scratch space.
 */
#pragma once

#include "report/read/bundle.h"
#include "report/read/coverage.h"
#include "report/read/scratch.h"

struct batch {
	int64_t first_time; /* in `clock` until batches_finish, then in the trace's */
	uint64_t offset;
	uint32_t size;
	uint32_t order; /* in the trace */
	uint32_t clock;
	uint16_t symbol_count; /* so many struct kernel_symbol come before a bundle's bytes */
	bool is_bundle : 1, is_in_scratch : 1, is_damaged : 1;
};

struct batches {
	struct diagnostics *diagnostics;
	struct clock_map *clocks;
	struct event_types *types;
	int trace_fd;
	struct scratch scratch;
	struct coverage coverage;
	struct map unsorted; /* by clock */
	ARRAY(struct batch) all;
	uint64_t damaged;  /* of those that have been loaded */
	uint64_t unplaced; /* left out, because their clock is unrelated to the trace's */
};

/* All zero is an empty one. It is meant to be used for one batch after another. */
struct loaded_batch {
	ARRAY(uint8_t) bytes;
	struct event_list list; /* in the trace's clock */
	size_t symbol_count;
};

void batches_init(struct batches *batches, int trace_fd, struct clock_map *clocks,
		  struct event_types *types);
void batches_clear(struct batches *batches);
/* `offset` is the bundle's in the file, or NOT_IN_FILE. `symbols` holds struct kernel_symbol. */
void batches_add_bundle(struct batches *batches, struct span bundle, uint64_t offset,
			struct clock_time first, struct span symbols);
/* Copies the event, and its payload followed by `more`. */
void batches_add_event(struct batches *batches, uint32_t clock, const struct event *event,
		       struct span more);
/* `type` is NULL for a mark that is not an event of its own. */
void batches_add_mark(struct batches *batches, struct clock_time time, const struct mark *mark,
		      struct event_type *type, size_t packet_size, struct span arguments);
/* Sorts the batches by their first events, once all clock snapshots are known. */
void batches_finish(struct batches *batches);

bool batches_load(struct batches *batches, struct batch *batch, struct loaded_batch *loaded);
const struct name *loaded_batch_symbol(const struct loaded_batch *loaded, uint64_t index);
size_t loaded_batch_memory(const struct loaded_batch *loaded);
void loaded_batch_clear(struct loaded_batch *loaded);
