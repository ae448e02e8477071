/* A producer's shared memory: any chunks, patches and packets, through a ring that wraps. */
#include "producers/relay/chunks.h"
#include "tests/fuzz/producer_stage.h"

#define PAGES 4
#define WRITERS 2

struct player {
	struct stage stage;
	uint32_t next_chunk_ids[WRITERS];
};

static void scrape(struct stage *stage)
{
	struct relay_channel *channel = stage->program->channels.first;

	channel->scrapes_asked++;
	stage_run(stage);
}

static void commit(struct stage *stage, uint32_t page, uint32_t index)
{
	uint8_t request[16];
	uint8_t *move = wire_begin(request, FIELD_CommitDataRequest_chunks_to_move, 1);
	uint8_t *out = wire_put_number(move, FIELD_CommitDataRequest_ChunksToMove_page, page);

	out = wire_put_number(out, FIELD_CommitDataRequest_ChunksToMove_chunk, index);
	out = wire_put_number(out, FIELD_CommitDataRequest_ChunksToMove_target_buffer, 1);
	wire_end(move, out, 1);
	send_call(stage->program_fd, 0x80 | METHOD_COMMIT, span_of(request, out - request));
}

/* With `is_plain`, the chunk is in order and holds one whole packet. */
static void write_chunk(struct player *player, struct span *script, uint8_t step, bool is_plain)
{
	struct stage *stage = &player->stage;
	unsigned writer = step / 8 % WRITERS;
	struct shm_chunk_header header = { player->next_chunk_ids[writer]++, 1 + writer, 1 };
	struct shm_chunk chunk;

	if (!shm_chunk_claim(&stage->program->shm, step / 16 % PAGES, SHM_14_CHUNKS, &chunk))
		return;
	if (!is_plain) {
		header.chunk_id += (uint32_t)take_byte(script) - 128;
		header.fragments = take_byte(script);
		header.flags = take_byte(script) % 8;
	}

	struct span bytes = take_sized(script);
	uint8_t *out = shm_chunk_payload(&chunk);
	if (bytes.size + 2 <= shm_chunk_payload_size(&chunk))
		memcpy(is_plain ? wire_put_varint(out, bytes.size) : out, bytes.data, bytes.size);
	shm_chunk_set_header(&chunk, header);
	if (is_plain || step & 64)
		shm_chunk_complete(&stage->program->shm, &chunk);
	if (is_plain || step & 128)
		commit(stage, chunk.page, chunk.index);
}

/* A clear, then events laid out as libtracetap's are, so that they are offered to a run. */
static void write_events(struct player *player, struct span *script, uint8_t step)
{
	struct stage *stage = &player->stage;
	struct shm_chunk_header header = { player->next_chunk_ids[0]++, 1, 1 };
	struct shm_chunk chunk;

	if (!shm_chunk_claim(&stage->program->shm, step / 16 % PAGES, SHM_14_CHUNKS, &chunk))
		return;

	uint8_t *start = shm_chunk_payload(&chunk);
	uint8_t *out = wire_put_number(start + 1, FIELD_TracePacket_sequence_flags,
				       SEQUENCE_STATE_CLEARED);
	wire_end(start + 1, out, 1);
	for (; out + 32 < start + shm_chunk_payload_size(&chunk); header.fragments++) {
		struct span event = take_bytes(script, take_byte(script) % 24);
		uint8_t *packet = out + 1;

		out = wire_put_bytes(packet, FIELD_TracePacket_track_event, event.data, event.size);
		out = wire_put_number(out, FIELD_TracePacket_timestamp, step);
		out = wire_put_number(out, FIELD_TracePacket_sequence_flags, SEQUENCE_NEEDS_STATE);
		wire_end(packet, out, 1);
	}
	shm_chunk_set_header(&chunk, header);
	if (step & 8)
		scrape(stage);
	shm_chunk_complete(&stage->program->shm, &chunk);
	commit(stage, chunk.page, chunk.index);
}

static void play_step(struct player *player, struct span *script)
{
	struct stage *stage = &player->stage;
	uint8_t step = take_byte(script);

	switch (step % 8) {
	case 0:
		stage_scribble(&stage->program->shm, script);
		break;
	case 1:
		send_call(stage->program_fd, 0x80 | METHOD_COMMIT, take_sized(script));
		break;
	case 2:
		scrape(stage);
		stage_snapshot(&player->stage);
		break;
	case 3:
		if (step & 8)
			chunks_add_writer(stage->program, step / 16, 1);
		else
			chunks_end_writer(stage->program, step / 16);
		break;
	case 4:
		write_events(player, script, step);
		break;
	default:
		write_chunk(player, script, step, step % 8 >= 6);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct player player;
	struct span script = span_of(data, size);

	uint8_t choice = take_byte(&script);
	stage_open(&player.stage, choice % 8 ? BUFFER_RING : BUFFER_DISCARD,
		   256 << choice / 64 * 2);
	memset(player.next_chunk_ids, 0, sizeof(player.next_chunk_ids));
	send_greeting(player.stage.program_fd);
	for (stage_run(&player.stage); script.size; stage_run(&player.stage))
		play_step(&player, &script);
	stage_close(&player.stage);
	return 0;
}
