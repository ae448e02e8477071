#include "producers/intake.h"

#include "producers/memory.h"
#include "producers/stream.h"
#include "protos/wire.h"

#define ITEMS_PER_STEP 8
/* A writer's last commit can come after its goodbye, so the latest to end are kept. */
#define MOST_ENDED_STREAMS 32

struct sighting {
	uint64_t order; /* the writer's id, then the chunk's */
	uint32_t page, index;
};

static bool is_allowed(const struct intake *intake, uint64_t buffer_id)
{
	return buffer_id < SERVICE_MOST_BUFFERS &&
	       intake->allowed_buffers[buffer_id / 8] & 1U << buffer_id % 8;
}

void intake_allow_buffer(struct intake *intake, unsigned buffer_id)
{
	uint8_t *suppliers = intake->service->suppliers;

	if (buffer_id >= SERVICE_MOST_BUFFERS || is_allowed(intake, buffer_id))
		return;
	intake->allowed_buffers[buffer_id / 8] |= 1U << buffer_id % 8;
	intake->first_allowed_id = intake->first_allowed_id ?: buffer_id;
	suppliers[buffer_id - 1] += suppliers[buffer_id - 1] < 2;
}

static struct stream *find_stream(const struct intake *intake, uint64_t writer_id)
{
	return map_find(&intake->streams, &writer_id, sizeof(writer_id));
}

static struct stream *add_stream(struct intake *intake, uint64_t writer_id, uint64_t buffer_id)
{
	if (!writer_id || writer_id > SHM_MAX_WRITER_ID || !is_allowed(intake, buffer_id))
		return NULL;
	intake->streams.value_size = sizeof(struct stream);

	struct stream *stream =
		account_put(intake->account, &intake->streams, &writer_id, sizeof(writer_id));
	if (!stream || stream_open(stream, intake, buffer_id - 1))
		return stream;
	account_remove(intake->account, &intake->streams, stream);
	return NULL;
}

static void remove_stream(struct intake *intake, struct stream *stream)
{
	if (stream->has_ended) {
		TAILQ_REMOVE(&intake->ended, stream, in_ended);
		intake->ended_count--;
	}
	stream_close(stream);
	account_remove(intake->account, &intake->streams, stream);
}

void intake_add_writer(struct intake *intake, uint64_t writer_id, uint64_t buffer_id)
{
	struct stream *stream = find_stream(intake, writer_id);

	if (stream && !stream->has_ended)
		return;
	if (stream)
		remove_stream(intake, stream);
	add_stream(intake, writer_id, buffer_id);
}

void intake_end_writer(struct intake *intake, uint64_t writer_id)
{
	struct stream *stream = find_stream(intake, writer_id);

	if (!stream || stream->has_ended)
		return;
	if (!intake->ended_count)
		TAILQ_INIT(&intake->ended);
	stream->has_ended = true;
	TAILQ_INSERT_TAIL(&intake->ended, stream, in_ended);
	if (++intake->ended_count > MOST_ENDED_STREAMS)
		remove_stream(intake, TAILQ_FIRST(&intake->ended));
}

static struct chunk copy_chunk(const struct intake *intake, const struct shm_chunk *shared,
			       bool is_complete)
{
	struct chunk chunk = {
		.header = shm_chunk_header(shared),
		.payload = span_of(intake->service->chunk_copy, shm_chunk_payload_size(shared)),
		.is_complete = is_complete,
	};

	memcpy(intake->service->chunk_copy, shm_chunk_payload(shared), chunk.payload.size);
	return chunk;
}

static void discard_chunk(struct intake *intake, enum loss cause)
{
	intake->service->stats->chunks_discarded++;
	stream_count_loss(intake, cause);
}

static void move_chunk(struct intake *intake, struct span move)
{
	uint64_t page = wire_find(move, FIELD_CommitDataRequest_ChunksToMove_page).value;
	uint64_t index = wire_find(move, FIELD_CommitDataRequest_ChunksToMove_chunk).value;
	uint64_t buffer_id =
		wire_find(move, FIELD_CommitDataRequest_ChunksToMove_target_buffer).value;
	struct shm_chunk shared;

	if ((page | index) > UINT32_MAX || !shm_chunk_take(&intake->shm, page, index, &shared)) {
		discard_chunk(intake, LOSS_MALFORMED);
		return;
	}

	struct chunk chunk = copy_chunk(intake, &shared, true);
	shm_chunk_free(&intake->shm, &shared);
	/* A program that traces before it connects gives up on such data with a buffer id of 0. */
	if (!buffer_id)
		return;

	uint16_t writer_id = chunk.header.writer_id;
	struct stream *stream =
		find_stream(intake, writer_id) ?: add_stream(intake, writer_id, buffer_id);
	if (stream && stream->thread->sequence.buffer == buffer_id - 1)
		assembler_commit(&stream->assembler, &chunk);
	else
		discard_chunk(intake, LOSS_MALFORMED);
}

static void patch_chunk(struct intake *intake, struct span patches)
{
	struct stream *stream = find_stream(
		intake, wire_find(patches, FIELD_CommitDataRequest_ChunkToPatch_writer_id).value);

	if (!stream || !assembler_patch(&stream->assembler, patches))
		intake->service->stats->patches_discarded++;
}

void intake_commit(struct intake *intake, struct span request)
{
	intake->moves = request;
	intake->patches = request;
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

static bool commit_one(struct intake *intake)
{
	struct span item;

	if (take_item(&intake->moves, FIELD_CommitDataRequest_chunks_to_move, &item))
		move_chunk(intake, item);
	else if (take_item(&intake->patches, FIELD_CommitDataRequest_chunks_to_patch, &item))
		patch_chunk(intake, item);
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

static int compare_sightings(const void *left, const void *right)
{
	const struct sighting *a = left;
	const struct sighting *b = right;

	return (a->order > b->order) - (a->order < b->order);
}

static bool sight_page(struct intake *intake, uint32_t page)
{
	uint32_t count = shm_word_chunk_count(shm_page_load(&intake->shm, page));

	for (uint32_t index = 0; index < count; index++) {
		struct shm_chunk shared;
		bool is_complete;

		if (!locate_used(&intake->shm, page, index, &shared, &is_complete))
			continue;

		struct shm_chunk_header header = shm_chunk_header(&shared);
		struct sighting sighting = { (uint64_t)header.writer_id << 32 | header.chunk_id,
					     page, index };
		if (!ARRAY_PUSH(&intake->sightings, sighting))
			return false;
	}
	return true;
}

void intake_scrape(struct intake *intake, bool is_last_chance)
{
	bool has_all = true;

	intake->is_scraping = true;
	intake->is_last_chance = is_last_chance;
	for (uint32_t page = 0; page < shm_page_count(&intake->shm) && has_all; page++)
		has_all = sight_page(intake, page);
	if (!has_all && is_last_chance)
		discard_chunk(intake, LOSS_NO_MEMORY);
	if (intake->sightings.count)
		qsort(intake->sightings.items, intake->sightings.count, sizeof(struct sighting),
		      compare_sightings);
}

static void scrape_chunk(struct intake *intake, struct sighting sighting)
{
	struct shm_chunk shared;
	bool is_complete;

	if (!locate_used(&intake->shm, sighting.page, sighting.index, &shared, &is_complete))
		return;

	struct chunk chunk = copy_chunk(intake, &shared, is_complete);
	if (!chunk.header.fragments && !is_complete) /* the rest of its header may be unwritten */
		return;

	struct stream *stream = find_stream(intake, chunk.header.writer_id);
	/* A program can crash before it has told of a writer. Most have only one buffer. */
	if (!stream && intake->is_last_chance)
		stream = add_stream(intake, chunk.header.writer_id, intake->first_allowed_id);
	if (stream)
		assembler_scrape(&stream->assembler, &chunk, intake->is_last_chance);
	else if (intake->is_last_chance && intake->first_allowed_id)
		discard_chunk(intake, LOSS_MALFORMED);
}

static void end_scrape(struct intake *intake)
{
	free(intake->sightings.items);
	memset(&intake->sightings, 0, sizeof(intake->sightings));
	intake->sightings_read = 0;
	intake->is_scraping = false;
}

static bool scrape_one(struct intake *intake)
{
	if (intake->sightings_read < intake->sightings.count) {
		scrape_chunk(intake, intake->sightings.items[intake->sightings_read++]);
		return true;
	}
	end_scrape(intake);
	MAP_FOR_EACH(struct stream, stream, &intake->streams)
		assembler_skip_gaps(&stream->assembler);
	return false;
}

bool intake_work(struct intake *intake)
{
	for (int i = 0; i < ITEMS_PER_STEP; i++)
		if (!(intake->is_scraping ? scrape_one(intake) : commit_one(intake)))
			return false;
	return true;
}

void intake_finish(struct intake *intake)
{
	end_scrape(intake);
	MAP_FOR_EACH(struct stream, stream, &intake->streams)
		remove_stream(intake, stream);
	memory_release(&intake->shm, intake->account);
}
