/* One of a config's buffers: a queue of blocks under a ceiling. */
#pragma once

#include "trace/block.h"

enum buffer_policy {
	BUFFER_RING,	/* the oldest blocks make way */
	BUFFER_DISCARD, /* once full, it takes nothing more */
	BUFFER_BACKLOG, /* of a stream: new packets are refused until the output catches up */
};

struct buffer_stats {
	uint64_t bytes_written, packets_written, packets_refused;
	uint64_t bytes_overwritten, blocks_overwritten, events_overwritten;
	uint64_t events_refused;
	uint64_t bytes_read;
};

struct buffer {
	struct block_pool *pool;
	enum buffer_policy policy;
	size_t ceiling;
	size_t block_target; /* a block is closed at this size, so small rings turn in small steps
			      */
	size_t held;
	struct block *oldest, *newest;
	bool is_closed;
	bool is_stretched; /* a ring may hold twice its ceiling for now */
	bool has_held_events;
	uint64_t complete_from_ns; /* what was written before this may be gone */
	struct buffer_stats stats;
};

void buffer_init(struct buffer *buffer, struct block_pool *pool, enum buffer_policy policy,
		 size_t ceiling);
/* The block to append to, with at least `size` bytes free, or NULL. */
struct block *buffer_open_block(struct buffer *buffer, size_t size);
/* Counts in `size` bytes just written at the end of the open block. False: they are refused. */
bool buffer_accept(struct buffer *buffer, size_t size, uint32_t events);
/* Removes the oldest block and passes its reference on. NULL if there is none. */
struct block *buffer_pop(struct buffer *buffer);
/* The same, but only while a ring is over its ceiling. */
struct block *buffer_pop_overwritten(struct buffer *buffer);
/* Adds a reference to everything held to `slices`. False: out of memory. */
bool buffer_share(const struct buffer *buffer, slice_list *slices);
void buffer_clear(struct buffer *buffer);
