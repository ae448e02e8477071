#include "trace/buffer.h"

#include "base/clock.h"

void buffer_init(struct buffer *buffer, struct block_pool *pool, enum buffer_policy policy,
		 size_t ceiling)
{
	*buffer = (struct buffer){
		.pool = pool,
		.policy = policy,
		.ceiling = ceiling,
		.block_target = MIN(BLOCK_SIZE, ceiling / 8),
	};
}

struct block *buffer_open_block(struct buffer *buffer, size_t size)
{
	struct block *block = buffer->newest;

	if (block && block->used < buffer->block_target && block->capacity - block->used >= size)
		return block;

	block = block_new(buffer->pool, size);
	if (!block)
		return NULL;
	*(buffer->newest ? &buffer->newest->next : &buffer->oldest) = block;
	buffer->newest = block;
	return block;
}

static bool has_room(const struct buffer *buffer, size_t size)
{
	if (buffer->policy == BUFFER_RING)
		return size <= buffer->ceiling;
	return !buffer->is_closed && size <= buffer->ceiling - buffer->held;
}

bool buffer_accept(struct buffer *buffer, size_t size, uint32_t events)
{
	if (!has_room(buffer, size)) {
		buffer->is_closed = buffer->policy == BUFFER_DISCARD;
		buffer->stats.packets_refused++;
		buffer->stats.events_refused += events;
		return false;
	}
	buffer->newest->used += size;
	buffer->newest->events += events;
	buffer->held += size;
	buffer->has_held_events |= events > 0;
	buffer->stats.bytes_written += size;
	buffer->stats.packets_written++;
	return true;
}

struct block *buffer_pop(struct buffer *buffer)
{
	struct block *block = buffer->oldest;

	if (!block)
		return NULL;
	buffer->oldest = block->next;
	if (!buffer->oldest)
		buffer->newest = NULL;
	buffer->held -= block->used;
	buffer->is_closed = false;
	buffer->complete_from_ns = block->next ? block->next->opened_ns : clock_boot_ns();
	return block;
}

struct block *buffer_pop_overwritten(struct buffer *buffer)
{
	if (buffer->held / (1 + buffer->is_stretched) <= buffer->ceiling ||
	    buffer->oldest == buffer->newest)
		return NULL;

	struct block *block = buffer_pop(buffer);
	buffer->stats.bytes_overwritten += block->used;
	buffer->stats.events_overwritten += block->events;
	buffer->stats.blocks_overwritten++;
	return block;
}

bool buffer_share(const struct buffer *buffer, slice_list *slices)
{
	for (struct block *block = buffer->oldest; block; block = block->next)
		if (block->used && !ARRAY_PUSH(slices, block_slice(block)))
			return false;
	return true;
}

void buffer_clear(struct buffer *buffer)
{
	while (buffer->oldest)
		block_release(buffer_pop(buffer));
}
