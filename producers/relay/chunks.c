#include "producers/relay/chunks.h"

#include "producers/assembler.h"
#include "producers/packet.h"
#include "producers/relay/routes.h"

#define MOVES_PER_STEP 16
/* What a member may leave unread while others keep a program going. */
#define LEAST_BACKLOG (4 * MIB)
#define MOST_MEMBER_BACKLOG (64 * MIB)

struct scraped_chunk {
	uint64_t order; /* the writer's id, then the chunk's */
	uint32_t page, index;
};

/* NULL if it is unknown. */
static struct relay_writer *find_writer(const struct relay_program *program, uint64_t id)
{
	struct relay_writer *writers = (void *)program->writers.data;

	return id < program->writers.size / sizeof(*writers) && writers[id].buffer_id ? &writers[id]
										      : NULL;
}

static void set_writer(struct relay_program *program, uint64_t id, uint64_t buffer_id)
{
	struct user_bytes *table = &program->writers;
	size_t size = (id + 1) * sizeof(struct relay_writer);

	if (id > SHM_MAX_WRITER_ID)
		return;
	if (size > table->size) {
		if (!user_bytes_reserve(table, program->link.account, size - table->size))
			return;
		memset(table->data + table->size, 0, size - table->size);
		table->size = size;
	}
	((struct relay_writer *)(void *)table->data)[id] = (struct relay_writer){ buffer_id };
}

static struct relay_channel *route_of_writer(const struct relay_program *program, uint64_t id)
{
	const struct relay_writer *writer = find_writer(program, id);

	return writer ? route_of_buffer(program, writer->buffer_id) : NULL;
}

void chunks_add_writer(struct relay_program *program, uint64_t writer_id, uint64_t buffer_id)
{
	struct relay_channel *channel = route_of_buffer(program, buffer_id);

	set_writer(program, writer_id, channel ? buffer_id : BUFFER_OF_GONE_MEMBER);
	if (channel)
		channel_queue_pair(&channel->link, CHANNEL_ADD_WRITER, writer_id,
				   buffer_id - channel->buffer_base);
}

/* It stays known, since its last commit can come after its goodbye. */
void chunks_end_writer(struct relay_program *program, uint64_t writer_id)
{
	struct relay_channel *channel = route_of_writer(program, writer_id);

	if (channel)
		channel_queue_pair(&channel->link, CHANNEL_END_WRITER, writer_id, 0);
}

/* Those that are whole in this chunk, and that no scrape has taken already. */
static uint64_t count_events(const struct relay_program *program, struct shm_chunk_header header,
			     struct span shared)
{
	static uint8_t copy[SHM_MAX_PAGE_SIZE]; /* the program can change the original */
	const struct relay_writer *writer = find_writer(program, header.writer_id);
	uint32_t first = header.flags & SHM_CONTINUES_FROM_PREVIOUS ? 1 : 0;
	struct span rest = span_of(memcpy(copy, shared.data, shared.size), shared.size);
	uint64_t events = 0;
	uint64_t size;

	if (writer && writer->chunk_scraped == header.chunk_id)
		first = MAX(first, writer->fragments_scraped);
	for (uint32_t i = 0;
	     i < header.fragments && wire_take_varint(&rest, &size) && size <= rest.size; i++) {
		struct producer_packet packet;

		events += i >= first && packet_read(&packet, span_of(rest.data, size)) &&
			  packet_is_event(&packet);
		rest = span_of(rest.data + size, rest.size - size);
	}
	return events;
}

static void report_drops(struct relay_channel *channel)
{
	if (channel->has_dropped)
		channel_queue_pair(&channel->link, CHANNEL_LOST, channel->events_dropped,
				   LOSS_SLOW_RECORDING);
	channel->has_dropped = false;
	channel->events_dropped = 0;
}

static bool has_room(const struct relay_channel *channel, bool is_scraped)
{
	size_t backlog = link_backlog(&channel->link);

	return backlog < RELAY_BEHIND ||
	       (channel->member->account->bytes < MOST_MEMBER_BACKLOG &&
		backlog < MAX(channel->program->shm.size, LEAST_BACKLOG) * (is_scraped ? 2 : 1));
}

static void send_chunk(struct relay_channel *channel, struct channel_chunk about,
		       const struct shm_chunk *shared)
{
	struct span payload = span_of(shm_chunk_payload(shared), shm_chunk_payload_size(shared));
	struct relay_writer *writer = find_writer(channel->program, about.header.writer_id);
	struct shm_chunk_header whole = about.header;

	whole.fragments -= !about.is_complete;
	if (has_room(channel, about.is_scraped)) {
		report_drops(channel);
		channel_queue(&channel->link, CHANNEL_CHUNK, span_of(&about, sizeof(about)),
			      payload);
		if (writer && about.is_scraped)
			*writer = (struct relay_writer){ writer->buffer_id, whole.fragments,
							 whole.chunk_id };
	} else if (!about.is_scraped || about.is_last_chance) {
		channel->has_dropped = true;
		channel->events_dropped += count_events(channel->program, whole, payload);
	}
}

static void tell_of_bad_chunk(struct relay_program *program)
{
	FOR_EACH_CHANNEL(channel, program)
	if (channel->is_served)
		channel_queue_bare(&channel->link, CHANNEL_BAD_CHUNK);
}

static void move_chunk(struct relay_program *program, struct span move)
{
	uint64_t page = wire_find(move, FIELD_CommitDataRequest_ChunksToMove_page).value;
	uint64_t index = wire_find(move, FIELD_CommitDataRequest_ChunksToMove_chunk).value;
	uint64_t buffer_id =
		wire_find(move, FIELD_CommitDataRequest_ChunksToMove_target_buffer).value;
	/* A program that traces before it connects gives up on such data with a buffer id of 0. */
	struct relay_channel *channel = buffer_id ? route_of_buffer(program, buffer_id) : NULL;
	struct shm_chunk shared;

	if ((page | index) > UINT32_MAX || !shm_chunk_take(&program->shm, page, index, &shared)) {
		if (channel)
			channel_queue_bare(&channel->link, CHANNEL_BAD_CHUNK);
		return;
	}

	struct channel_chunk about = { shm_chunk_header(&shared), (uint8_t)buffer_id, true };
	if (channel && !route_of_writer(program, about.header.writer_id))
		set_writer(program, about.header.writer_id, buffer_id);
	if (channel)
		send_chunk(channel, about, &shared);
	else if (buffer_id >> 8 >= MIN(program->channels_opened, UINT8_MAX + 1))
		tell_of_bad_chunk(program);
	shm_chunk_free(&program->shm, &shared);
}

static void pass_on_patch(struct relay_program *program, struct span patch)
{
	struct relay_channel *channel = route_of_writer(
		program, wire_find(patch, FIELD_CommitDataRequest_ChunkToPatch_writer_id).value);

	if (channel && has_room(channel, true))
		channel_queue_bytes(&channel->link, CHANNEL_PATCH, patch);
}

static void pass_on_drops(struct relay_program *program, struct span drops)
{
	struct relay_channel *channel = route_of_buffer(
		program, wire_find(drops, FIELD_CommitDataRequest_Drops_target_buffer).value);
	uint32_t events = wire_find(drops, FIELD_CommitDataRequest_Drops_events).value;

	if (!channel || !channel->is_served)
		return;
	channel_queue_pair(&channel->link, CHANNEL_LOST, events,
			   events ? LOSS_PRODUCER_FULL : LOSS_NO_SLOT);
}

static void end_commit(struct relay_program *program)
{
	uint64_t flush_id = 0;
	struct wire_field field;

	WIRE_FOR_EACH(field, program->commit) {
		if (field.number == FIELD_CommitDataRequest_chunks_to_patch)
			pass_on_patch(program, field.bytes);
		else if (field.number == FIELD_CommitDataRequest_tracetap_drops)
			pass_on_drops(program, field.bytes);
		else if (field.number == FIELD_CommitDataRequest_flush_request_id)
			flush_id = field.value;
	}
	FOR_EACH_CHANNEL(channel, program)
	{
		if (!channel->flush_sent || flush_id < channel->flush_sent)
			continue;
		channel->flush_sent = 0;
		channel_queue_pair(&channel->link, CHANNEL_FLUSHED, channel->flush_asked, 0);
	}
	program->is_committing = false;
}

void chunks_commit(struct relay_program *program, struct span request)
{
	program->commit = program->moves_left = request;
	program->is_committing = true;
}

void chunks_commit_some(struct relay_program *program)
{
	struct wire_field field;

	for (int i = 0; i < MOVES_PER_STEP; i++) {
		if (!wire_take_field(&program->moves_left, &field)) {
			end_commit(program);
			return;
		}
		if (field.number == FIELD_CommitDataRequest_chunks_to_move)
			move_chunk(program, field.bytes);
	}
}

/* False if the chunk holds nothing of the program's. */
static bool locate_used(const struct shm *shm, uint32_t page, uint32_t index,
			struct shm_chunk *shared, struct channel_chunk *about)
{
	uint32_t word = shm_page_load(shm, page);
	enum shm_state state = shm_word_state(word, index);

	if ((state != SHM_COMPLETE && state != SHM_BEING_WRITTEN) ||
	    !shm_chunk_locate(shm, page, word, index, shared))
		return false;
	*about = (struct channel_chunk){ .header = shm_chunk_header(shared),
					 .is_complete = state == SHM_COMPLETE,
					 .is_scraped = true };
	/* Before its first fragment, the rest of its header may be unwritten. */
	return about->is_complete || about->header.fragments;
}

static int compare_scraped(const void *left, const void *right)
{
	const struct scraped_chunk *a = left;
	const struct scraped_chunk *b = right;

	return (a->order > b->order) - (a->order < b->order);
}

static void scrape_chunk(struct relay_channel *channel, struct scraped_chunk found,
			 bool is_last_chance)
{
	struct relay_program *program = channel->program;
	struct channel_chunk about;
	struct shm_chunk shared;

	if (!locate_used(&program->shm, found.page, found.index, &shared, &about))
		return;
	about.is_last_chance = is_last_chance;
	if (route_of_writer(program, about.header.writer_id) == channel) {
		send_chunk(channel, about, &shared);
	} else if (is_last_chance && !find_writer(program, about.header.writer_id)) {
		/* A program can crash before it has told of a writer, and so of whose it is. */
		if (program->served_count == 1)
			send_chunk(channel, about, &shared);
		else if (program->link.has_ended)
			channel_queue_pair(&channel->link, CHANNEL_LOST, 0, LOSS_MISSING_PART);
	}
}

void chunks_scrape(struct relay_channel *channel, bool is_last_chance)
{
	const struct shm *shm = &channel->program->shm;
	bool is_allowed = channel->is_served && channel->program->allows_scraping;
	ARRAY(struct scraped_chunk) found = { 0 };
	bool has_all = true;

	for (uint32_t page = 0; is_allowed && page < shm_page_count(shm); page++) {
		uint32_t count = shm_word_chunk_count(shm_page_load(shm, page));
		struct channel_chunk about;
		struct shm_chunk shared;

		for (uint32_t index = 0; index < count; index++)
			if (locate_used(shm, page, index, &shared, &about))
				has_all &= ARRAY_PUSH(
					&found, (struct scraped_chunk){
							(uint64_t)about.header.writer_id << 32 |
								about.header.chunk_id,
							page, index });
	}
	if (!has_all && is_last_chance)
		channel_queue_pair(&channel->link, CHANNEL_LOST, 0, LOSS_NO_MEMORY);
	if (found.count)
		qsort(found.items, found.count, sizeof(*found.items), compare_scraped);
	for (size_t i = 0; i < found.count; i++)
		scrape_chunk(channel, found.items[i], is_last_chance);
	free(found.items);
	report_drops(channel);
}
