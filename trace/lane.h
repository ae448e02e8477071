/*
 * A ring keeps each program's packets in a lane of their own, so that it can overwrite a program
 * that floods it and spare the rest. A lane only ever loses its oldest block.
 */
#pragma once

#include "base/list.h"
#include "trace/block.h"

/* All zero is an empty one. Here a block's opened_ns moves on with each packet that it takes. */
struct ring_lane {
	struct block *oldest, *newest;
	size_t memory;	   /* the capacity of its blocks */
	uint64_t begun_ns; /* when `newest` was opened */
	uint64_t bytes_written, bytes_removed;
	bool was_cut_short; /* it lost a block while older ones of others stayed */
	/* Once it has left: where its blocks went, and what that adds to their positions. */
	const struct ring_lane *heir;
	uint64_t heir_offset;
	LIST_LINKS(ring_lane) in_use;
};

/* All zero is an empty set. */
struct ring_lanes {
	LIST_OF(ring_lane) in_use; /* those with a block */
	/* Of programs that have gone. A lane for each would let the dead crowd out the living. */
	struct ring_lane left_quiet, left_busy;
	size_t memory, bytes;
	uint64_t now_ns; /* when the ring last opened a block */
};

/* Adds a block with room for at least `size` bytes. NULL: out of memory. */
struct block *lane_grow(struct ring_lanes *lanes, struct ring_lane *lane, struct block_pool *pool,
			size_t size, size_t block_target);
/* Counts in `size` bytes at the end of the lane's newest block. */
static inline void lane_accept(struct ring_lanes *lanes, struct ring_lane *lane, size_t size)
{
	lane->newest->opened_ns = lanes->now_ns;
	lane->bytes_written += size;
	lanes->bytes += size;
}

/* Removes the oldest block of a lane that has one, and passes its reference on. */
struct block *lane_pop(struct ring_lanes *lanes, struct ring_lane *lane);
/* Hands its blocks to the set. The lane takes no more, and may be freed. */
void lane_leave(struct ring_lanes *lanes, struct ring_lane *lane, bool is_busy);
/* Whether the packet that ended at this value of bytes_written is still in the ring. */
bool lane_holds(const struct ring_lane *lane, uint64_t position);

/* These give NULL if all are empty. */
struct ring_lane *lanes_largest(const struct ring_lanes *lanes);
struct ring_lane *lanes_oldest(const struct ring_lanes *lanes);
