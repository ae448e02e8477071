#include "trace/block.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/libc.h"

/* Enough for a stream's blocks in flight; the memory of a past backlog is given back. */
#define MOST_SPARE_BLOCKS 8

struct block_pool {
	pthread_mutex_t lock;
	struct block *spares; /* last in, first out: the warmest is reused */
	unsigned spare_count;
};

struct block_pool *block_pool_new(void)
{
	struct block_pool *pool = calloc(1, sizeof(*pool));

	if (pool)
		pthread_mutex_init(&pool->lock, NULL);
	return pool;
}

static struct block *take_spare(struct block_pool *pool)
{
	pthread_mutex_lock(&pool->lock);
	struct block *block = pool->spares;
	if (block) {
		pool->spares = block->next;
		pool->spare_count--;
	}
	pthread_mutex_unlock(&pool->lock);
	return block;
}

static bool keep_as_spare(struct block_pool *pool, struct block *block)
{
	pthread_mutex_lock(&pool->lock);
	bool kept = pool->spare_count < MOST_SPARE_BLOCKS;
	if (kept) {
		block->next = pool->spares;
		pool->spares = block;
		pool->spare_count++;
	}
	pthread_mutex_unlock(&pool->lock);
	return kept;
}

void block_pool_free(struct block_pool *pool)
{
	if (!pool)
		return;
	while (pool->spares)
		free(take_spare(pool));
	pthread_mutex_destroy(&pool->lock);
	free(pool);
}

/* One call costs half of what its pages' faults do. Before Linux 5.14 it fails, and they come. */
static void make_resident(void *memory, size_t size)
{
	size_t offset = (uintptr_t)memory % (size_t)getpagesize();

	madvise((char *)memory - offset, offset + size, MADV_POPULATE_WRITE);
}

struct block *block_new(struct block_pool *pool, size_t room, bool will_fill)
{
	size_t capacity = MAX(room, BLOCK_SIZE);
	struct block *block = capacity == BLOCK_SIZE ? take_spare(pool) : NULL;

	if (!block) {
		block = malloc(sizeof(*block) + capacity);
		if (!block)
			return NULL;
		if (will_fill)
			make_resident(block, sizeof(*block) + capacity);
	}
	*block = (struct block){
		.pool = pool,
		.references = 1,
		.capacity = capacity,
		.opened_ns = clock_boot_ns(),
	};
	return block;
}

void block_release(struct block *block)
{
	if (atomic_fetch_sub(&block->references, 1) > 1)
		return;
	if (block->capacity != BLOCK_SIZE || !keep_as_spare(block->pool, block))
		free(block);
}

struct block_slice block_slice(struct block *block)
{
	atomic_fetch_add(&block->references, 1);
	return (struct block_slice){ block, block->used, block->events };
}

uint64_t slice_list_size(const slice_list *slices)
{
	uint64_t size = 0;

	for (size_t i = 0; i < slices->count; i++)
		size += slices->items[i].size;
	return size;
}

void slice_list_release(slice_list *slices)
{
	for (size_t i = 0; i < slices->count; i++)
		block_release(slices->items[i].block);
	free(slices->items);
	*slices = (slice_list){ 0 };
}
