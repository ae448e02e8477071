/*
 * One of a config's buffers: a queue of blocks under a ceiling. In a ring, that queue is for the
 * built-in sources, and each program has a lane beside it.
 */
#pragma once

#include "trace/lane.h"

enum buffer_policy {
	BUFFER_RING,	/* the oldest blocks make way, within fair shares */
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
	size_t block_target; /* a block closes at this size, so small rings turn in small steps */
	size_t held;	     /* in the queue and the lanes */
	size_t sealed;	     /* of that */
	struct block *oldest, *newest;
	uint64_t blocks_opened; /* in the queue */
	struct ring_lanes lanes;
	bool is_closed;
	bool is_stretched; /* a ring may hold twice its ceiling for now */
	bool has_held_events, has_held_lane_events;
	/* What was written before this may be gone: from the queue, and from the lanes. */
	uint64_t complete_from_ns, lanes_complete_from_ns;
	uint64_t backdated_ns; /* see writer_backdate */
	struct buffer_stats stats;
};

void buffer_init(struct buffer *buffer, struct block_pool *pool, enum buffer_policy policy,
		 size_t ceiling);
/* The block to append to, with at least `size` bytes free, or NULL. */
struct block *buffer_open_block(struct buffer *buffer, size_t size);
/* Counts in `size` bytes just written at the end of the open block. False: they are refused. */
bool buffer_accept(struct buffer *buffer, size_t size, uint32_t events);
/* Counts a packet that could not be taken for another cause than room. */
void buffer_refuse(struct buffer *buffer, uint32_t events);
/*
 * Both steps for a program's packet, which goes to `lane` if the buffer is a ring. Returns the
 * block whose last `size` bytes are to be filled in. NULL: they are refused, and counted.
 */
struct block *buffer_admit(struct buffer *buffer, struct ring_lane *lane, size_t size,
			   uint32_t events);
/* Where the bytes would go if buffer_admit needs no new block, which holds for up to `*room`. */
uint8_t *buffer_peek(const struct buffer *buffer, const struct ring_lane *lane, size_t *room);
/* Marks the end of the packet last admitted, for buffer_holds. */
uint64_t buffer_position(const struct buffer *buffer, const struct ring_lane *lane);
bool buffer_holds(const struct buffer *buffer, const struct ring_lane *lane, uint64_t position);
/* The lane's program has gone. Its packets stay, and the lane may be freed. */
void buffer_leave(struct buffer *buffer, struct ring_lane *lane);

/* Removes the oldest block of the queue, or else of a lane, and passes its reference on. */
struct block *buffer_pop(struct buffer *buffer);
/* The same, but only while a ring is over its ceiling, and from whoever has to give way. */
struct block *buffer_pop_overwritten(struct buffer *buffer);
/*
 * Sets all that it holds aside for a snapshot that will take it away: those blocks take no more
 * packets, and do not count against the ceiling. Unsealing puts them back.
 */
void buffer_seal(struct buffer *buffer, bool is_sealed);
struct block *buffer_pop_sealed(struct buffer *buffer);
/* The same for a block of the queue that holds nothing from `time_ns` on. */
struct block *buffer_pop_older(struct buffer *buffer, uint64_t time_ns);
/* Adds a reference to everything held to `slices`. False: out of memory. */
bool buffer_share(const struct buffer *buffer, slice_list *slices);
void buffer_clear(struct buffer *buffer);
