#include "trace/buffer.h"

#include "base/clock.h"
#include "trace/interning.h"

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

	if (block && !block->is_sealed && block->used < buffer->block_target &&
	    block->capacity - block->used >= size)
		return block;

	block = block_new(buffer->pool, size, block && block->used > BLOCK_SIZE / 2);
	if (!block)
		return NULL;
	*(buffer->newest ? &buffer->newest->next : &buffer->oldest) = block;
	buffer->newest = block;
	block->serial = ++buffer->blocks_opened;
	buffer->lanes.now_ns = block->opened_ns;
	block->opened_ns = buffer->backdated_ns ?: block->opened_ns;
	return block;
}

/* Sealed blocks are as good as gone, and leave their room to new ones. */
static size_t free_room(const struct buffer *buffer)
{
	return buffer->ceiling - MIN(buffer->ceiling, buffer->held - buffer->sealed);
}

static bool has_room(const struct buffer *buffer, size_t size)
{
	if (buffer->policy == BUFFER_RING)
		return size <= buffer->ceiling;
	return !buffer->is_closed && size <= free_room(buffer);
}

void buffer_refuse(struct buffer *buffer, uint32_t events)
{
	buffer->stats.packets_refused++;
	buffer->stats.events_refused += events;
}

static void count_in(struct buffer *buffer, struct block *block, size_t size, uint32_t events)
{
	block->used += size;
	block->events += events;
	buffer->held += size;
	buffer->stats.bytes_written += size;
	buffer->stats.packets_written++;
}

bool buffer_accept(struct buffer *buffer, size_t size, uint32_t events)
{
	if (!has_room(buffer, size)) {
		buffer->is_closed = buffer->policy == BUFFER_DISCARD;
		buffer_refuse(buffer, events);
		return false;
	}
	count_in(buffer, buffer->newest, size, events);
	buffer->has_held_events |= events > 0;
	return true;
}

static size_t room_in_lane(const struct buffer *buffer, const struct ring_lane *lane)
{
	/* A slow writer's block is left to age, or it would keep its first packets for ever. */
	if (!lane->newest || lane->newest->is_sealed || lane->begun_ns < buffer->complete_from_ns)
		return 0;
	return lane->newest->capacity - lane->newest->used;
}

static struct block *open_lane_block(struct buffer *buffer, struct ring_lane *lane, size_t size)
{
	if (size <= room_in_lane(buffer, lane))
		return lane->newest;
	if (!has_room(buffer, size))
		return NULL;
	return lane_grow(&buffer->lanes, lane, buffer->pool, size, buffer->block_target);
}

struct block *buffer_admit(struct buffer *buffer, struct ring_lane *lane, size_t size,
			   uint32_t events)
{
	bool is_ring = buffer->policy == BUFFER_RING;
	struct block *block =
		is_ring ? open_lane_block(buffer, lane, size) : buffer_open_block(buffer, size);

	if (!block) {
		buffer_refuse(buffer, events);
		return NULL;
	}
	if (!is_ring)
		return buffer_accept(buffer, size, events) ? block : NULL;
	count_in(buffer, block, size, events);
	lane_accept(&buffer->lanes, lane, size);
	buffer->has_held_lane_events |= events > 0;
	return block;
}

uint8_t *buffer_peek(const struct buffer *buffer, const struct ring_lane *lane, size_t *room)
{
	struct block *block = buffer->policy == BUFFER_RING ? lane->newest : buffer->newest;

	if (buffer->policy == BUFFER_RING)
		*room = room_in_lane(buffer, lane);
	else if (block && !block->is_sealed && block->used < buffer->block_target &&
		 !buffer->is_closed)
		*room = MIN(buffer->block_target - block->used, free_room(buffer));
	else
		*room = 0;
	return block ? block->data + block->used : NULL;
}

uint64_t buffer_position(const struct buffer *buffer, const struct ring_lane *lane)
{
	return buffer->policy == BUFFER_RING ? lane->bytes_written : buffer->stats.bytes_written;
}

bool buffer_holds(const struct buffer *buffer, const struct ring_lane *lane, uint64_t position)
{
	if (buffer->policy == BUFFER_RING)
		return lane_holds(lane, position);
	return position > buffer->stats.bytes_written - buffer->held;
}

void buffer_leave(struct buffer *buffer, struct ring_lane *lane)
{
	lane_leave(&buffer->lanes, lane, lane->was_cut_short || lane->memory > buffer->ceiling / 8);
}

static void count_out(struct buffer *buffer, const struct block *block)
{
	buffer->held -= block->used;
	buffer->sealed -= block->is_sealed ? block->used : 0;
}

static struct block *pop_queue(struct buffer *buffer)
{
	struct block *block = buffer->oldest;

	buffer->oldest = block->next;
	if (!buffer->oldest)
		buffer->newest = NULL;
	count_out(buffer, block);
	buffer->is_closed = false;
	buffer->complete_from_ns = MAX(buffer->complete_from_ns,
				       block->next ? block->next->opened_ns : clock_boot_ns());
	return block;
}

static struct block *pop_lane(struct buffer *buffer, struct ring_lane *lane, uint64_t until_ns)
{
	struct block *block = lane_pop(&buffer->lanes, lane);

	count_out(buffer, block);
	buffer->lanes_complete_from_ns = MAX(buffer->lanes_complete_from_ns, until_ns);
	return block;
}

struct block *buffer_pop(struct buffer *buffer)
{
	struct ring_lane *lane = buffer->lanes.in_use.first;

	if (buffer->oldest)
		return pop_queue(buffer);
	return lane ? pop_lane(buffer, lane, clock_boot_ns()) : NULL;
}

/*
 * While the built-in sources hold more than half of the ring, no program is in their way, and the
 * oldest block goes. Otherwise the largest lane gives way. NULL stands for the queue.
 */
static struct ring_lane *choose_lane(const struct buffer *buffer, bool may_choose_queue)
{
	struct ring_lane *oldest = lanes_oldest(&buffer->lanes);

	if (!oldest)
		return NULL;
	if (may_choose_queue)
		return oldest->oldest->opened_ns < buffer->oldest->opened_ns ? oldest : NULL;

	struct ring_lane *largest = lanes_largest(&buffer->lanes);
	uint64_t kept_ns = MIN(oldest->oldest->opened_ns,
			       buffer->oldest ? buffer->oldest->opened_ns : UINT64_MAX);
	largest->was_cut_short |= kept_ns < largest->oldest->opened_ns;
	return largest;
}

static struct block *count_overwritten(struct buffer *buffer, struct block *block)
{
	buffer->stats.bytes_overwritten += block->used;
	buffer->stats.events_overwritten += block->events;
	buffer->stats.blocks_overwritten++;
	return block;
}

struct block *buffer_pop_older(struct buffer *buffer, uint64_t time_ns)
{
	const struct block *block = buffer->oldest;

	if (!block || block->is_sealed || !block->next || block->next->opened_ns > time_ns)
		return NULL;
	return count_overwritten(buffer, pop_queue(buffer));
}

struct block *buffer_pop_overwritten(struct buffer *buffer)
{
	size_t queued = buffer->held - buffer->lanes.bytes;

	/* Lanes count with their unused room, which would otherwise add up beyond any bound. */
	if (LIKELY((queued + buffer->lanes.memory - buffer->sealed) >> buffer->is_stretched <=
		   buffer->ceiling))
		return NULL;

	bool has_closed_block = buffer->oldest != buffer->newest;
	struct ring_lane *lane = choose_lane(
		buffer, has_closed_block && queued >> buffer->is_stretched > buffer->ceiling / 2);
	if (buffer->policy != BUFFER_RING || (!lane && !has_closed_block))
		return NULL;

	return count_overwritten(buffer, lane ? pop_lane(buffer, lane, lane->oldest->opened_ns)
					      : pop_queue(buffer));
}

static void seal_from(struct block *block, bool is_sealed)
{
	for (; block; block = block->next)
		block->is_sealed = is_sealed;
}

void buffer_seal(struct buffer *buffer, bool is_sealed)
{
	struct ring_lane *lane;

	seal_from(buffer->oldest, is_sealed);
	LIST_FOREACH(lane, &buffer->lanes.in_use, in_use)
		seal_from(lane->oldest, is_sealed);
	buffer->sealed = is_sealed ? buffer->held : 0;
	buffer->is_closed &= !is_sealed;
}

struct block *buffer_pop_sealed(struct buffer *buffer)
{
	struct ring_lane *lane;

	if (buffer->oldest && buffer->oldest->is_sealed)
		return pop_queue(buffer);
	LIST_FOREACH(lane, &buffer->lanes.in_use, in_use)
		if (lane->oldest->is_sealed)
			return pop_lane(buffer, lane, lane->oldest->opened_ns);
	return NULL;
}

static bool share_from(struct block *block, slice_list *slices)
{
	for (; block; block = block->next)
		if (block->used && !ARRAY_PUSH(slices, block_slice(block)))
			return false;
	return true;
}

bool buffer_share(const struct buffer *buffer, slice_list *slices)
{
	bool is_whole = share_from(buffer->oldest, slices);
	struct ring_lane *lane;

	LIST_FOREACH(lane, &buffer->lanes.in_use, in_use)
		is_whole = is_whole && share_from(lane->oldest, slices);
	return is_whole;
}

void buffer_clear(struct buffer *buffer)
{
	for (struct block *block; (block = buffer_pop(buffer));) {
		intern_release_mentions(block);
		block_release(block);
	}
}
