#include "trace/lane.h"

#include <stdlib.h>

#include "base/clock.h"

#define SMALLEST_BLOCK KIB

/* The pool's blocks are all large, and a ring may have thousands of lanes that hold little. */
static struct block *new_block(struct block_pool *pool, size_t capacity)
{
	if (capacity >= BLOCK_SIZE)
		return block_new(pool, capacity, true);

	struct block *block = malloc(sizeof(*block) + capacity);
	if (block)
		*block = (struct block){
			.pool = pool,
			.references = 1,
			.capacity = capacity,
			.opened_ns = clock_boot_ns(),
		};
	return block;
}

static void attach(struct ring_lanes *lanes, struct ring_lane *lane, struct block *first,
		   struct block *last)
{
	if (!lane->oldest)
		LIST_PREPEND(&lanes->in_use, lane, in_use);
	*(lane->oldest ? &lane->newest->next : &lane->oldest) = first;
	lane->newest = last;
}

struct block *lane_grow(struct ring_lanes *lanes, struct ring_lane *lane, struct block_pool *pool,
			size_t size, size_t block_target)
{
	/* Blocks grow with the lane, so little of it is empty and it shrinks in small steps. */
	size_t capacity = SMALLEST_BLOCK;

	while (capacity <= lane->memory / 16)
		capacity *= 2;
	capacity = MIN(capacity, block_target);
	/* A few large packets would leave much of it unused, unless they fill it exactly. */
	if (size > capacity / 8 && capacity < BLOCK_SIZE)
		capacity = size * MAX(capacity / size, 1);

	struct block *block = new_block(pool, MAX(capacity, size));
	if (!block)
		return NULL;
	attach(lanes, lane, block, block);
	lane->memory += block->capacity;
	lanes->memory += block->capacity;
	lanes->now_ns = lane->begun_ns = block->opened_ns;
	return block;
}

struct block *lane_pop(struct ring_lanes *lanes, struct ring_lane *lane)
{
	struct block *block = lane->oldest;

	lane->oldest = block->next;
	if (!lane->oldest) {
		lane->newest = NULL;
		LIST_REMOVE(&lanes->in_use, lane, in_use);
	}
	lane->memory -= block->capacity;
	lane->bytes_removed += block->used;
	lanes->memory -= block->capacity;
	lanes->bytes -= block->used;
	return block;
}

void lane_leave(struct ring_lanes *lanes, struct ring_lane *lane, bool is_busy)
{
	struct ring_lane *heir = is_busy ? &lanes->left_busy : &lanes->left_quiet;

	if (!lane->oldest)
		return;
	LIST_REMOVE(&lanes->in_use, lane, in_use);
	attach(lanes, heir, lane->oldest, lane->newest);
	lane->heir = heir;
	lane->heir_offset = heir->bytes_written - lane->bytes_removed;
	heir->bytes_written += lane->bytes_written - lane->bytes_removed;
	heir->memory += lane->memory;
	lane->oldest = lane->newest = NULL;
	lane->memory = 0;
}

bool lane_holds(const struct ring_lane *lane, uint64_t position)
{
	return position > lane->bytes_removed &&
	       (!lane->heir || position + lane->heir_offset > lane->heir->bytes_removed);
}

struct ring_lane *lanes_largest(const struct ring_lanes *lanes)
{
	struct ring_lane *largest = NULL;
	struct ring_lane *lane;

	LIST_FOREACH(lane, &lanes->in_use, in_use)
		if (!largest || lane->memory > largest->memory)
			largest = lane;
	return largest;
}

struct ring_lane *lanes_oldest(const struct ring_lanes *lanes)
{
	struct ring_lane *oldest = NULL;
	struct ring_lane *lane;

	LIST_FOREACH(lane, &lanes->in_use, in_use)
		if (!oldest || lane->oldest->opened_ns < oldest->oldest->opened_ns)
			oldest = lane;
	return oldest;
}
