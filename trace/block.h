/*
 * Blocks hold whole, framed packets. They are shared by reference between a buffer and the files
 * being written from it, so a snapshot copies nothing. Any thread may release one.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/array.h"
#include "base/macros.h"

/* Large enough for cheap writes and good compression, small enough to stay in the L2 cache. */
#define BLOCK_SIZE (256 * KIB)

struct block_pool;
struct interned;

typedef ARRAY(struct interned *) interned_list;

struct block {
	struct block_pool *pool;
	struct block *next; /* in a buffer or in the pool */
	atomic_uint references;
	size_t capacity;
	size_t used;
	uint64_t events;
	uint64_t opened_ns;
	bool needs_retiring;
	bool is_sealed;		/* it takes no more packets: see buffer_seal */
	uint64_t serial;	/* in its buffer, from 1 */
	interned_list mentions; /* while it is in a buffer; for the loop's thread only */
	uint8_t data[];
};

struct block_pool *block_pool_new(void);
void block_pool_free(struct block_pool *pool); /* after all its blocks; NULL is fine */

/* An empty block with at least `room` bytes, or NULL. One that `will_fill` is resident at once. */
struct block *block_new(struct block_pool *pool, size_t room, bool will_fill);
void block_release(struct block *block);

/* The start of a block, which may go on growing behind it. */
struct block_slice {
	struct block *block;
	size_t size;
	uint64_t events;
};

/* Takes a reference to what the block holds now. */
struct block_slice block_slice(struct block *block);

typedef ARRAY(struct block_slice) slice_list;

uint64_t slice_list_size(const slice_list *slices);
void slice_list_release(slice_list *slices);
