#include "sdk/writer.h"

#include "base/clock.h"

/* Searching full memory is slow, so a writer that is dropping events does it this seldom. */
#define RETRY_NS (50 * NS_PER_US)

/* traced forgets what its ring overwrites; this bounds how much of a busy thread that spoils. */
#define CHUNKS_PER_CLEAR 64

static void open_chunk(struct sdk_writer *writer, const struct shm_chunk *chunk)
{
	writer->chunk = *chunk;
	writer->fragments = 1;
	writer->cursor = shm_chunk_payload(chunk);
	writer->end = writer->cursor + shm_chunk_payload_size(chunk) - SHM_MAX_LENGTH_SIZE;
	shm_chunk_set_header(chunk, (struct shm_chunk_header){ .chunk_id = writer->next_chunk_id++,
							       .writer_id = writer->id,
							       .fragments = 1 });
}

/* The fragment that was counted in advance becomes an empty one, or the report of a loss. */
static void submit_chunk(struct sdk_writer *writer)
{
	bool reports = writer->loss == LOSS_UNREPORTED;

	if (!writer->cursor)
		return;
	wire_put_padded(writer->cursor, reports ? SHM_DISCARD_PACKET : 0, SHM_MAX_LENGTH_SIZE);
	if (reports)
		writer->loss = LOSS_REPORTED;
	tracetap_pool_submit(writer->pool, &writer->chunk, writer->buffer);
	writer->cursor = writer->end = NULL;
}

void tracetap_writer_note_loss(struct sdk_writer *writer)
{
	if (writer->loss == LOSS_NONE)
		writer->loss = LOSS_UNREPORTED;
	writer->epoch = 0;
}

bool tracetap_writer_next_chunk(struct sdk_writer *writer, uint64_t now)
{
	struct shm_chunk chunk;

	if (now < writer->retry_ns)
		return false;
	if (!tracetap_pool_claim(writer->pool, &chunk)) {
		tracetap_writer_note_loss(writer);
		submit_chunk(writer);
		writer->retry_ns = now + RETRY_NS;
		return false;
	}
	submit_chunk(writer);
	open_chunk(writer, &chunk);
	if (writer->next_chunk_id % CHUNKS_PER_CLEAR == 0)
		writer->epoch = 0;
	return true;
}

bool tracetap_writer_close(struct sdk_writer *writer)
{
	struct shm_chunk chunk;

	if (writer->loss == LOSS_UNREPORTED && !writer->cursor &&
	    tracetap_pool_claim(writer->pool, &chunk))
		open_chunk(writer, &chunk);
	submit_chunk(writer);
	return writer->loss != LOSS_UNREPORTED;
}
