/* One producer's part of one buffer, and what keeps it from taking the others'. */
#pragma once

#include "trace/buffer.h"

/* All zero at first. */
struct buffer_share {
	struct ring_lane lane;	 /* if the buffer is a ring, which then sees to fairness itself */
	uint64_t crowding_bytes; /* written since any other buffer became half full */
	bool has_been_noted;
};

/*
 * A full buffer that is no ring refuses everyone. So once it is half full, a producer that has
 * taken an eighth more may take no more than it leaves. Counts in `size` bytes, of which
 * `unwritten` are not in the buffer yet, and says whether they are within that.
 */
static inline bool share_take(struct buffer_share *share, const struct buffer *buffer, size_t size,
			      size_t unwritten)
{
	size_t left = buffer->ceiling - buffer->held;

	if (buffer->policy == BUFFER_RING)
		return true;
	left -= MIN(left, unwritten);
	share->crowding_bytes = left < buffer->ceiling / 2 ? share->crowding_bytes + size : 0;
	return share->crowding_bytes <= MAX(left, buffer->ceiling / 8);
}
