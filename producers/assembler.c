#include "producers/assembler.h"

#include "protos/wire.h"

/* A missing chunk or patch is waited for until the writer has got this many chunks further. */
#define PATIENCE 64

struct held_chunk {
	struct shm_chunk_header header;
	struct user_bytes payload;
};

static bool is_before(uint32_t id, uint32_t other)
{
	return (int32_t)(id - other) < 0;
}

static bool is_middle_of_packet(struct shm_chunk_header header)
{
	return header.fragments == 1 && header.flags & SHM_CONTINUES_FROM_PREVIOUS &&
	       header.flags & SHM_CONTINUES_ON_NEXT;
}

static void lose(struct assembler *assembler, enum producer_loss cause)
{
	user_bytes_clear(&assembler->joined, assembler->account);
	assembler->state = SKIPPING_PACKET;
	assembler->lost(assembler, cause);
}

static void move_to(struct assembler *assembler, uint32_t id)
{
	assembler->next_id = id;
	assembler->fragments_read = 0;
	assembler->bytes_read = 0;
}

static void join(struct assembler *assembler, struct span fragment, bool is_last)
{
	struct user_bytes *joined = &assembler->joined;

	assembler->state = JOINING_PACKET;
	if (fragment.size > LARGEST_PACKET - joined->size ||
	    !user_bytes_append(joined, assembler->account, fragment))
		lose(assembler, LOSS_NO_MEMORY);
	if (!is_last)
		return;
	if (joined->size)
		assembler->packet(assembler, user_bytes_span(joined));
	user_bytes_clear(joined, assembler->account);
}

static void read_fragment(struct assembler *assembler, struct span fragment, bool is_first,
			  bool is_last)
{
	if (assembler->state == (is_first ? JOINING_PACKET : BETWEEN_PACKETS))
		lose(assembler, LOSS_MISSING_PART);
	if (is_first && is_last && fragment.size)
		assembler->packet(assembler, fragment);
	else if (is_first ? !is_last : assembler->state == JOINING_PACKET)
		join(assembler, fragment, is_last);
	if (is_last)
		assembler->state = BETWEEN_PACKETS;
}

/* Leaves the last two fragments, which may be parts of packets, or unfinished. */
static void read_run(struct assembler *assembler, struct shm_chunk_header header, struct span *rest)
{
	uint32_t index = assembler->fragments_read;

	if (assembler->run && assembler->state == BETWEEN_PACKETS && index + 2 < header.fragments &&
	    (index > 0 || !(header.flags & SHM_CONTINUES_FROM_PREVIOUS)))
		assembler->fragments_read +=
			assembler->run(assembler, rest, header.fragments - 2 - index);
}

/* Reads on in chunk next_id. False: its last fragment is not ready. */
static bool read_chunk(struct assembler *assembler, const struct chunk_copy *chunk)
{
	struct shm_chunk_header header = chunk->header;
	bool is_skipped = assembler->state == SKIPPING_PACKET && is_middle_of_packet(header);
	bool is_ready = chunk->is_complete && (!(header.flags & SHM_NEEDS_PATCHING) || is_skipped);
	size_t start = MIN(assembler->bytes_read, chunk->payload.size);
	struct span rest = span_of(chunk->payload.data + start, chunk->payload.size - start);

	while (assembler->fragments_read + !is_ready < header.fragments) {
		read_run(assembler, header, &rest);

		uint32_t index = assembler->fragments_read;
		uint64_t size = 0;

		assembler->bytes_read = chunk->payload.size - rest.size;
		if (!wire_take_varint(&rest, &size) || size > rest.size) {
			if (chunk->is_complete)
				lose(assembler, size == SHM_DISCARD_PACKET ? LOSS_PRODUCER_FULL
									   : LOSS_MALFORMED);
			return chunk->is_complete;
		}
		read_fragment(assembler, span_of(rest.data, size),
			      index > 0 || !(header.flags & SHM_CONTINUES_FROM_PREVIOUS),
			      index + 1 < header.fragments ||
				      !(header.flags & SHM_CONTINUES_ON_NEXT));
		rest = span_of(rest.data + size, rest.size - size);
		assembler->fragments_read++;
		assembler->bytes_read = chunk->payload.size - rest.size;
	}
	return is_ready;
}

static struct held_chunk *find_held(const struct assembler *assembler, uint32_t id)
{
	return map_find(&assembler->held, &id, sizeof(id));
}

static void release_held(struct assembler *assembler, struct held_chunk *held)
{
	assembler->held_ending -= !is_middle_of_packet(held->header);
	assembler->held_bytes -= held->payload.size;
	user_bytes_clear(&held->payload, assembler->account);
	account_remove(assembler->account, &assembler->held, held);
}

static bool hold(struct assembler *assembler, const struct chunk_copy *chunk)
{
	uint32_t id = chunk->header.chunk_id;

	assembler->held.value_size = sizeof(struct held_chunk);

	struct held_chunk *held =
		account_put(assembler->account, &assembler->held, &id, sizeof(id));
	if (!held)
		return false;
	held->header = chunk->header;
	assembler->held_ending += !is_middle_of_packet(held->header);
	if (!user_bytes_append(&held->payload, assembler->account, chunk->payload)) {
		release_held(assembler, held);
		return false;
	}
	assembler->held_bytes += held->payload.size;
	return true;
}

static void read_held(struct assembler *assembler)
{
	struct held_chunk *held;

	while ((held = find_held(assembler, assembler->next_id)) &&
	       read_chunk(assembler,
			  &(struct chunk_copy){ held->header, user_bytes_span(&held->payload),
						true })) {
		release_held(assembler, held);
		move_to(assembler, assembler->next_id + 1);
	}
}

/* Gives up on what the held chunks wait for, but goes no further than `limit`. */
static void skip_obstacle(struct assembler *assembler, uint32_t limit)
{
	struct held_chunk *unpatched = find_held(assembler, assembler->next_id);
	uint32_t id = assembler->next_id + 1;

	if (unpatched)
		release_held(assembler, unpatched);
	else
		while (id != limit && !find_held(assembler, id))
			id++;
	lose(assembler, LOSS_MISSING_PART);
	move_to(assembler, id);
	read_held(assembler);
}

static void skip_next_obstacle(struct assembler *assembler)
{
	skip_obstacle(assembler, assembler->next_id - 1);
}

static void skip_to(struct assembler *assembler, uint32_t id)
{
	while (map_count(&assembler->held) && is_before(assembler->next_id, id))
		skip_obstacle(assembler, id);
	if (is_before(assembler->next_id, id)) {
		lose(assembler, LOSS_MISSING_PART);
		move_to(assembler, id);
	}
}

/* False: the chunk is dealt with. */
static bool is_news(struct assembler *assembler, uint32_t id)
{
	if (!is_before(id, assembler->next_id))
		return !find_held(assembler, id);
	if (assembler->commits_due) {
		assembler->commits_due--;
		return false;
	}
	if (id == 0) { /* a new writer has the id of one that never said it had ended */
		assembler_finish(assembler);
		return true;
	}
	assembler->lost(assembler, LOSS_MISSING_PART);
	return false;
}

void assembler_commit(struct assembler *assembler, const struct chunk_copy *chunk)
{
	uint32_t id = chunk->header.chunk_id;

	if (!is_news(assembler, id))
		return;
	/* This also keeps the held ids so close together that gaps can be stepped through. */
	if (id - assembler->next_id > map_count(&assembler->held) + PATIENCE)
		skip_to(assembler, id);
	if (id == assembler->next_id && read_chunk(assembler, chunk)) {
		move_to(assembler, id + 1);
	} else if (!hold(assembler, chunk)) {
		skip_to(assembler, id);
		lose(assembler, LOSS_NO_MEMORY);
		move_to(assembler, id + 1);
	}
	read_held(assembler);
	while (assembler->held_ending > PATIENCE || assembler->held_bytes > LARGEST_PACKET)
		skip_next_obstacle(assembler);
}

void assembler_scrape(struct assembler *assembler, const struct chunk_copy *chunk,
		      bool is_last_chance)
{
	uint32_t id = chunk->header.chunk_id;

	if (find_held(assembler, id))
		return;
	if (is_last_chance)
		skip_to(assembler, id);
	if (id != assembler->next_id)
		return;
	if (read_chunk(assembler, chunk)) {
		assembler->commits_due++;
	} else if (!is_last_chance) {
		return;
	} else if (chunk->header.flags & SHM_CONTINUES_ON_NEXT) {
		lose(assembler, LOSS_MISSING_PART);
	}
	move_to(assembler, id + 1);
	read_held(assembler);
}

bool assembler_patch(struct assembler *assembler, struct span patches)
{
	struct held_chunk *held = find_held(
		assembler, wire_find(patches, FIELD_CommitDataRequest_ChunkToPatch_chunk_id).value);
	struct wire_field field;
	bool is_applied = true;

	if (!held)
		return false;
	WIRE_FOR_EACH(field, patches) {
		if (field.number != FIELD_CommitDataRequest_ChunkToPatch_patches)
			continue;

		uint64_t offset =
			wire_find(field.bytes, FIELD_CommitDataRequest_ChunkToPatch_Patch_offset)
				.value;
		struct span data =
			wire_find(field.bytes, FIELD_CommitDataRequest_ChunkToPatch_Patch_data)
				.bytes;
		is_applied &= data.size == SHM_PATCH_SIZE && held->payload.size >= data.size &&
			      offset <= held->payload.size - data.size;
		if (is_applied)
			memcpy(held->payload.data + offset, data.data, data.size);
	}
	if (is_applied &&
	    !wire_find(patches, FIELD_CommitDataRequest_ChunkToPatch_has_more_patches).value) {
		held->header.flags &= ~SHM_NEEDS_PATCHING;
		read_held(assembler);
	}
	return is_applied;
}

void assembler_skip_gaps(struct assembler *assembler)
{
	while (map_count(&assembler->held) && !find_held(assembler, assembler->next_id))
		skip_next_obstacle(assembler);
}

void assembler_finish(struct assembler *assembler)
{
	while (map_count(&assembler->held))
		skip_next_obstacle(assembler);
	if (assembler->state == JOINING_PACKET)
		lose(assembler, LOSS_MISSING_PART);
	assembler->state = BETWEEN_PACKETS;
	assembler->commits_due = 0;
	move_to(assembler, 0);
}
