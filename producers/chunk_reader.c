#include "producers/chunk_reader.h"

#include "producers/stream.h"
#include "protos/wire.h"

/* A writer's last commit can come after its goodbye, so the latest to end are kept. */
#define MOST_ENDED_STREAMS 32

static bool is_allowed(const struct chunk_reader *reader, uint64_t buffer_id)
{
	return buffer_id < SERVICE_MOST_BUFFERS &&
	       reader->allowed_buffers[buffer_id / 8] & 1U << buffer_id % 8;
}

void chunk_reader_allow_buffer(struct chunk_reader *reader, unsigned buffer_id)
{
	uint8_t *suppliers = reader->service->suppliers;

	if (buffer_id >= SERVICE_MOST_BUFFERS || is_allowed(reader, buffer_id))
		return;
	reader->allowed_buffers[buffer_id / 8] |= 1U << buffer_id % 8;
	reader->first_allowed_id = reader->first_allowed_id ?: buffer_id;
	suppliers[buffer_id - 1] += suppliers[buffer_id - 1] < 2;
}

static struct packet_stream *find_stream(const struct chunk_reader *reader, uint64_t writer_id)
{
	return map_find(&reader->streams, &writer_id, sizeof(writer_id));
}

static struct packet_stream *add_stream(struct chunk_reader *reader, uint64_t writer_id,
					uint64_t buffer_id)
{
	if (!writer_id || writer_id > SHM_MAX_WRITER_ID || !is_allowed(reader, buffer_id))
		return NULL;
	reader->streams.value_size = sizeof(struct packet_stream);

	struct packet_stream *stream =
		account_put(reader->account, &reader->streams, &writer_id, sizeof(writer_id));
	if (!stream || stream_open(stream, reader, buffer_id - 1))
		return stream;
	account_remove(reader->account, &reader->streams, stream);
	return NULL;
}

static void remove_stream(struct chunk_reader *reader, struct packet_stream *stream)
{
	if (stream->has_ended) {
		LIST_REMOVE(&reader->ended, stream, in_ended);
		reader->ended_count--;
	}
	stream_close(stream);
	account_remove(reader->account, &reader->streams, stream);
}

void chunk_reader_add_writer(struct chunk_reader *reader, uint64_t writer_id, uint64_t buffer_id)
{
	struct packet_stream *stream = find_stream(reader, writer_id);

	if (stream && !stream->has_ended)
		return;
	if (stream)
		remove_stream(reader, stream);
	add_stream(reader, writer_id, buffer_id);
}

void chunk_reader_end_writer(struct chunk_reader *reader, uint64_t writer_id)
{
	struct packet_stream *stream = find_stream(reader, writer_id);

	if (!stream || stream->has_ended)
		return;
	stream->has_ended = true;
	LIST_APPEND(&reader->ended, stream, in_ended);
	if (++reader->ended_count > MOST_ENDED_STREAMS)
		remove_stream(reader, reader->ended.first);
}

void chunk_reader_discard(struct chunk_reader *reader)
{
	reader->service->stats->chunks_discarded++;
	stream_count_loss(reader, LOSS_MALFORMED, 1);
}

static void commit(struct chunk_reader *reader, const struct chunk_copy *chunk, unsigned buffer_id)
{
	uint16_t writer_id = chunk->header.writer_id;
	struct packet_stream *stream =
		find_stream(reader, writer_id) ?: add_stream(reader, writer_id, buffer_id);

	if (stream && stream->thread->sequence.buffer == buffer_id - 1)
		assembler_commit(&stream->assembler, chunk);
	else
		chunk_reader_discard(reader);
}

static void scrape(struct chunk_reader *reader, const struct chunk_copy *chunk, bool is_last_chance)
{
	struct packet_stream *stream = find_stream(reader, chunk->header.writer_id);

	/* A program can crash before it has told of a writer. Most have only one buffer. */
	if (!stream && is_last_chance)
		stream = add_stream(reader, chunk->header.writer_id, reader->first_allowed_id);
	if (stream)
		assembler_scrape(&stream->assembler, chunk, is_last_chance);
	else if (is_last_chance && reader->first_allowed_id)
		chunk_reader_discard(reader);
}

void chunk_reader_take(struct chunk_reader *reader, const struct channel_chunk *about,
		       struct span payload)
{
	struct chunk_copy chunk = { about->header, payload, about->is_complete };

	if (about->is_scraped)
		scrape(reader, &chunk, about->is_last_chance);
	else
		commit(reader, &chunk, about->buffer_id);
}

void chunk_reader_patch(struct chunk_reader *reader, struct span patches)
{
	struct packet_stream *stream = find_stream(
		reader, wire_find(patches, FIELD_CommitDataRequest_ChunkToPatch_writer_id).value);

	if (!stream || !assembler_patch(&stream->assembler, patches))
		reader->service->stats->patches_discarded++;
}

void chunk_reader_skip_gaps(struct chunk_reader *reader)
{
	MAP_FOR_EACH(struct packet_stream, stream, &reader->streams)
		assembler_skip_gaps(&stream->assembler);
}

void chunk_reader_finish(struct chunk_reader *reader)
{
	MAP_FOR_EACH(struct packet_stream, stream, &reader->streams)
		remove_stream(reader, stream);
}
