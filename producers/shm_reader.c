#include "producers/shm_reader.h"

#include "producers/memory.h"
#include "producers/stream.h"
#include "protos/wire.h"

#define ITEMS_PER_STEP 8
/* A writer's last commit can come after its goodbye, so the latest to end are kept. */
#define MOST_ENDED_STREAMS 32

struct scraped_chunk {
	uint64_t order; /* the writer's id, then the chunk's */
	uint32_t page, index;
};

static bool is_allowed(const struct shm_reader *reader, uint64_t buffer_id)
{
	return buffer_id < SERVICE_MOST_BUFFERS &&
	       reader->allowed_buffers[buffer_id / 8] & 1U << buffer_id % 8;
}

void shm_reader_allow_buffer(struct shm_reader *reader, unsigned buffer_id)
{
	uint8_t *suppliers = reader->service->suppliers;

	if (buffer_id >= SERVICE_MOST_BUFFERS || is_allowed(reader, buffer_id))
		return;
	reader->allowed_buffers[buffer_id / 8] |= 1U << buffer_id % 8;
	reader->first_allowed_id = reader->first_allowed_id ?: buffer_id;
	suppliers[buffer_id - 1] += suppliers[buffer_id - 1] < 2;
}

static struct packet_stream *find_stream(const struct shm_reader *reader, uint64_t writer_id)
{
	return map_find(&reader->streams, &writer_id, sizeof(writer_id));
}

static struct packet_stream *add_stream(struct shm_reader *reader, uint64_t writer_id,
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

static void remove_stream(struct shm_reader *reader, struct packet_stream *stream)
{
	if (stream->has_ended) {
		TAILQ_REMOVE(&reader->ended, stream, in_ended);
		reader->ended_count--;
	}
	stream_close(stream);
	account_remove(reader->account, &reader->streams, stream);
}

void shm_reader_add_writer(struct shm_reader *reader, uint64_t writer_id, uint64_t buffer_id)
{
	struct packet_stream *stream = find_stream(reader, writer_id);

	if (stream && !stream->has_ended)
		return;
	if (stream)
		remove_stream(reader, stream);
	add_stream(reader, writer_id, buffer_id);
}

void shm_reader_end_writer(struct shm_reader *reader, uint64_t writer_id)
{
	struct packet_stream *stream = find_stream(reader, writer_id);

	if (!stream || stream->has_ended)
		return;
	if (!reader->ended_count)
		TAILQ_INIT(&reader->ended);
	stream->has_ended = true;
	TAILQ_INSERT_TAIL(&reader->ended, stream, in_ended);
	if (++reader->ended_count > MOST_ENDED_STREAMS)
		remove_stream(reader, TAILQ_FIRST(&reader->ended));
}

static struct chunk_copy copy_chunk(const struct shm_reader *reader, const struct shm_chunk *shared,
				    bool is_complete)
{
	struct chunk_copy chunk = {
		.header = shm_chunk_header(shared),
		.payload = span_of(reader->service->chunk_copy, shm_chunk_payload_size(shared)),
		.is_complete = is_complete,
	};

	memcpy(reader->service->chunk_copy, shm_chunk_payload(shared), chunk.payload.size);
	return chunk;
}

static void discard_chunk(struct shm_reader *reader, enum producer_loss cause)
{
	reader->service->stats->chunks_discarded++;
	stream_count_loss(reader, cause);
}

static void move_chunk(struct shm_reader *reader, struct span move)
{
	uint64_t page = wire_find(move, FIELD_CommitDataRequest_ChunksToMove_page).value;
	uint64_t index = wire_find(move, FIELD_CommitDataRequest_ChunksToMove_chunk).value;
	uint64_t buffer_id =
		wire_find(move, FIELD_CommitDataRequest_ChunksToMove_target_buffer).value;
	struct shm_chunk shared;

	if ((page | index) > UINT32_MAX || !shm_chunk_take(&reader->shm, page, index, &shared)) {
		discard_chunk(reader, LOSS_MALFORMED);
		return;
	}

	struct chunk_copy chunk = copy_chunk(reader, &shared, true);
	shm_chunk_free(&reader->shm, &shared);
	/* A program that traces before it connects gives up on such data with a buffer id of 0. */
	if (!buffer_id)
		return;

	uint16_t writer_id = chunk.header.writer_id;
	struct packet_stream *stream =
		find_stream(reader, writer_id) ?: add_stream(reader, writer_id, buffer_id);
	if (stream && stream->thread->sequence.buffer == buffer_id - 1)
		assembler_commit(&stream->assembler, &chunk);
	else
		discard_chunk(reader, LOSS_MALFORMED);
}

static void patch_chunk(struct shm_reader *reader, struct span patches)
{
	struct packet_stream *stream = find_stream(
		reader, wire_find(patches, FIELD_CommitDataRequest_ChunkToPatch_writer_id).value);

	if (!stream || !assembler_patch(&stream->assembler, patches))
		reader->service->stats->patches_discarded++;
}

void shm_reader_commit(struct shm_reader *reader, struct span request)
{
	reader->moves = request;
	reader->patches = request;
}

static bool take_item(struct span *rest, uint32_t number, struct span *item)
{
	struct wire_field field;

	while (wire_take_field(rest, &field))
		if (field.number == number) {
			*item = field.bytes;
			return true;
		}
	rest->size = 0;
	return false;
}

static bool commit_one(struct shm_reader *reader)
{
	struct span item;

	if (take_item(&reader->moves, FIELD_CommitDataRequest_chunks_to_move, &item))
		move_chunk(reader, item);
	else if (take_item(&reader->patches, FIELD_CommitDataRequest_chunks_to_patch, &item))
		patch_chunk(reader, item);
	else
		return false;
	return true;
}

/* False if the chunk holds nothing of the producer's. */
static bool locate_used(const struct shm *shm, uint32_t page, uint32_t index,
			struct shm_chunk *shared, bool *is_complete)
{
	uint32_t word = shm_page_load(shm, page);
	enum shm_state state = shm_word_state(word, index);

	*is_complete = state == SHM_COMPLETE;
	return (*is_complete || state == SHM_BEING_WRITTEN) &&
	       shm_chunk_locate(shm, page, word, index, shared);
}

static int compare_scraped(const void *left, const void *right)
{
	const struct scraped_chunk *a = left;
	const struct scraped_chunk *b = right;

	return (a->order > b->order) - (a->order < b->order);
}

static bool sight_page(struct shm_reader *reader, uint32_t page)
{
	uint32_t count = shm_word_chunk_count(shm_page_load(&reader->shm, page));

	for (uint32_t index = 0; index < count; index++) {
		struct shm_chunk shared;
		bool is_complete;

		if (!locate_used(&reader->shm, page, index, &shared, &is_complete))
			continue;

		struct shm_chunk_header header = shm_chunk_header(&shared);
		struct scraped_chunk found = { (uint64_t)header.writer_id << 32 | header.chunk_id,
					       page, index };
		if (!ARRAY_PUSH(&reader->scraped, found))
			return false;
	}
	return true;
}

void shm_reader_scrape(struct shm_reader *reader, bool is_last_chance)
{
	bool has_all = true;

	reader->is_scraping = true;
	reader->is_last_chance = is_last_chance;
	for (uint32_t page = 0; page < shm_page_count(&reader->shm) && has_all; page++)
		has_all = sight_page(reader, page);
	if (!has_all && is_last_chance)
		discard_chunk(reader, LOSS_NO_MEMORY);
	if (reader->scraped.count)
		qsort(reader->scraped.items, reader->scraped.count, sizeof(struct scraped_chunk),
		      compare_scraped);
}

static void scrape_chunk(struct shm_reader *reader, struct scraped_chunk found)
{
	struct shm_chunk shared;
	bool is_complete;

	if (!locate_used(&reader->shm, found.page, found.index, &shared, &is_complete))
		return;

	struct chunk_copy chunk = copy_chunk(reader, &shared, is_complete);
	if (!chunk.header.fragments && !is_complete) /* the rest of its header may be unwritten */
		return;

	struct packet_stream *stream = find_stream(reader, chunk.header.writer_id);
	/* A program can crash before it has told of a writer. Most have only one buffer. */
	if (!stream && reader->is_last_chance)
		stream = add_stream(reader, chunk.header.writer_id, reader->first_allowed_id);
	if (stream)
		assembler_scrape(&stream->assembler, &chunk, reader->is_last_chance);
	else if (reader->is_last_chance && reader->first_allowed_id)
		discard_chunk(reader, LOSS_MALFORMED);
}

static void end_scrape(struct shm_reader *reader)
{
	free(reader->scraped.items);
	memset(&reader->scraped, 0, sizeof(reader->scraped));
	reader->scraped_read = 0;
	reader->is_scraping = false;
}

static bool scrape_one(struct shm_reader *reader)
{
	if (reader->scraped_read < reader->scraped.count) {
		scrape_chunk(reader, reader->scraped.items[reader->scraped_read++]);
		return true;
	}
	end_scrape(reader);
	MAP_FOR_EACH(struct packet_stream, stream, &reader->streams)
		assembler_skip_gaps(&stream->assembler);
	return false;
}

bool shm_reader_work(struct shm_reader *reader)
{
	for (int i = 0; i < ITEMS_PER_STEP; i++)
		if (!(reader->is_scraping ? scrape_one(reader) : commit_one(reader)))
			return false;
	return true;
}

void shm_reader_finish(struct shm_reader *reader)
{
	end_scrape(reader);
	MAP_FOR_EACH(struct packet_stream, stream, &reader->streams)
		remove_stream(reader, stream);
	memory_release(&reader->shm, reader->account);
}
