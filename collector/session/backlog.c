#include "collector/session/backlog.h"

#include "base/clock.h"

#define MOST_GATHERED (5 * BLOCK_SIZE)

static const struct buffer *buffer_at(const struct backlog *backlog, size_t index)
{
	return writer_buffer(backlog->writer, index);
}

void backlog_make_all_due(struct backlog *backlog)
{
	for (size_t i = 0; i < writer_buffer_count(backlog->writer); i++)
		backlog->due[i] = buffer_at(backlog, i)->stats.bytes_written;
}

bool backlog_is_due(const struct backlog *backlog, size_t buffer)
{
	return buffer_at(backlog, buffer)->stats.bytes_read < backlog->due[buffer];
}

bool backlog_is_caught_up(const struct backlog *backlog)
{
	for (size_t i = 0; i < writer_buffer_count(backlog->writer); i++)
		if (backlog_is_due(backlog, i))
			return false;
	return true;
}

size_t backlog_gathering_size(const struct buffer *buffer)
{
	return MIN(buffer->ceiling / 16, MOST_GATHERED);
}

bool backlog_is_worth_writing(const struct backlog *backlog)
{
	for (size_t i = 0; i < writer_buffer_count(backlog->writer); i++) {
		const struct buffer *buffer = buffer_at(backlog, i);

		if (backlog_is_due(backlog, i) || buffer->held >= backlog_gathering_size(buffer))
			return true;
	}
	return false;
}

int backlog_next_buffer(const struct backlog *backlog)
{
	const struct block *best = NULL;
	int index = -1;

	for (size_t i = 0; i < writer_buffer_count(backlog->writer); i++) {
		const struct buffer *buffer = buffer_at(backlog, i);
		const struct block *block = buffer->oldest;

		if (!block || (block == buffer->newest && !backlog_is_due(backlog, i)))
			continue;
		if (!best || block->opened_ns < best->opened_ns) {
			best = block;
			index = (int)i;
		}
	}
	return index;
}

uint64_t backlog_since(const struct backlog *backlog)
{
	uint64_t time_ns = clock_boot_ns();

	for (size_t i = 0; i < writer_buffer_count(backlog->writer); i++) {
		const struct block *oldest = buffer_at(backlog, i)->oldest;

		time_ns = oldest ? MIN(time_ns, oldest->opened_ns) : time_ns;
	}
	return time_ns;
}

uint64_t backlog_discard(struct backlog *backlog)
{
	uint64_t events = 0;

	for (size_t i = 0; i < writer_buffer_count(backlog->writer); i++) {
		for (struct block_slice slice;
		     (slice = writer_take(backlog->writer, i, false)).block;) {
			events += slice.events;
			block_release(slice.block);
		}
	}
	return events;
}
