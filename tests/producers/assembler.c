/* Random packets, cut into chunks that arrive shuffled, scraped, patched late, or not at all. */
#include "producers/assembler.h"

#include "protos/wire.h"
#include "tests/support/test.h"

#define PACKETS 300
#define PAYLOAD_SIZE 64
#define MOST_CHUNKS 2048
#define SHUFFLE_SPAN 6

struct cut {
	struct shm_chunk_header header;
	uint8_t payload[PAYLOAD_SIZE];
	size_t used;
	size_t last_at; /* where the bytes of its last fragment start */
};

struct trial {
	struct assembler assembler;
	uint64_t seed;
	struct cut cuts[MOST_CHUNKS];
	size_t cut_count;
	size_t sizes[PACKETS];
	uint32_t expected, delivered;
	bool follows_loss, has_unmarked_gap, has_damage;
	unsigned losses;
};

/* A packet is its number, and then bytes that follow from it. */
static uint8_t byte_of(uint32_t number, size_t at)
{
	return at < sizeof(number) ? number >> 8 * at : number * 31 + at;
}

static void on_packet(struct assembler *assembler, struct span packet)
{
	struct trial *trial = CONTAINER_OF(assembler, struct trial, assembler);
	uint32_t number = PACKETS;

	memcpy(&number, packet.data, MIN(sizeof(number), packet.size));
	trial->has_damage |= number >= PACKETS || number < trial->expected ||
			     packet.size != trial->sizes[number];
	for (size_t at = 0; at < packet.size; at++)
		trial->has_damage |= packet.data[at] != byte_of(number, at);
	trial->has_unmarked_gap |= number != trial->expected && !trial->follows_loss;
	trial->follows_loss = false;
	trial->expected = number + 1;
	trial->delivered++;
}

static void on_lost(struct assembler *assembler, enum producer_loss cause)
{
	struct trial *trial = CONTAINER_OF(assembler, struct trial, assembler);

	(void)cause;
	trial->follows_loss = true;
	trial->losses++;
}

static struct cut *new_cut(struct trial *trial, uint8_t flags)
{
	struct cut *cut = &trial->cuts[trial->cut_count];

	cut->header.chunk_id = trial->assembler.next_id + trial->cut_count++;
	cut->header.flags = flags;
	return cut;
}

static void cut_packets(struct trial *trial)
{
	struct cut *cut = new_cut(trial, 0);

	for (uint32_t number = 0; number < PACKETS; number++) {
		size_t size = 4 + test_random(&trial->seed) % (number % 4 ? 20 : 300);

		trial->sizes[number] = size;
		if (PAYLOAD_SIZE - cut->used < 2)
			cut = new_cut(trial, 0);
		for (size_t at = 0;; cut = new_cut(trial, SHM_CONTINUES_FROM_PREVIOUS)) {
			size_t part = MIN(size - at, PAYLOAD_SIZE - cut->used - 1);

			cut->header.fragments++;
			cut->payload[cut->used++] = part;
			for (cut->last_at = cut->used; part--;)
				cut->payload[cut->used++] = byte_of(number, at++);
			if (at == size)
				break;
			cut->header.flags |= SHM_CONTINUES_ON_NEXT;
			if (cut->used - cut->last_at >= SHM_PATCH_SIZE &&
			    test_random(&trial->seed) % 2)
				cut->header.flags |= SHM_NEEDS_PATCHING;
		}
	}
}

static void send_chunk(struct trial *trial, struct cut cut)
{
	struct chunk_copy chunk = { cut.header, span_of(cut.payload, PAYLOAD_SIZE), false };

	if (cut.header.flags & SHM_NEEDS_PATCHING)
		memset(cut.payload + cut.last_at, 0xee, SHM_PATCH_SIZE);
	while (test_random(&trial->seed) % 2) {
		struct chunk_copy open = chunk;

		open.header.fragments = 1 + test_random(&trial->seed) % cut.header.fragments;
		open.header.flags &= SHM_CONTINUES_FROM_PREVIOUS;
		assembler_scrape(&trial->assembler, &open, false);
	}
	chunk.is_complete = true;
	if (test_random(&trial->seed) % 4 == 0)
		assembler_scrape(&trial->assembler, &chunk, false);
	assembler_commit(&trial->assembler, &chunk);
}

static void send_patch(struct trial *trial, const struct cut *cut)
{
	uint8_t bytes[32];
	uint8_t *out = wire_put_number(bytes, FIELD_CommitDataRequest_ChunkToPatch_chunk_id,
				       cut->header.chunk_id);
	uint8_t *patch = wire_begin(out, FIELD_CommitDataRequest_ChunkToPatch_patches, 1);

	out = wire_put_number(patch, FIELD_CommitDataRequest_ChunkToPatch_Patch_offset,
			      cut->last_at);
	out = wire_put_bytes(out, FIELD_CommitDataRequest_ChunkToPatch_Patch_data,
			     cut->payload + cut->last_at, SHM_PATCH_SIZE);
	wire_end(patch, out, 1);
	if (cut->header.flags & SHM_NEEDS_PATCHING)
		assembler_patch(&trial->assembler, span_of(bytes, out - bytes));
}

static struct trial *run(uint64_t seed, unsigned percent_dropped)
{
	struct trial *trial = test_keep(calloc(1, sizeof(*trial)));
	struct user_limits user_limits;

	user_limits_init(&user_limits);
	trial->seed = seed;
	trial->assembler = (struct assembler){ .packet = on_packet,
					       .lost = on_lost,
					       .account = account_connect(&user_limits, 0),
					       .next_id = seed % 2 ? UINT32_MAX - 50 : 0 };
	cut_packets(trial);
	for (size_t first = 0; first < trial->cut_count; first += SHUFFLE_SPAN) {
		size_t count = MIN(SHUFFLE_SPAN, trial->cut_count - first);
		size_t turn = test_random(&trial->seed);

		for (size_t i = 0; i < count; i++)
			if (test_random(&trial->seed) % 100 >= percent_dropped)
				send_chunk(trial, trial->cuts[first + (turn % count + i) % count]);
		for (size_t i = count; i-- > 0;)
			if (test_random(&trial->seed) % 100 >= percent_dropped)
				send_patch(trial, &trial->cuts[first + i]);
	}
	assembler_finish(&trial->assembler);
	ck_assert_uint_eq(user_limits.bytes, 0);
	account_disconnect(trial->assembler.account);
	ck_assert_msg(!trial->has_damage && !trial->has_unmarked_gap, "seed %d", (int)seed);
	return trial;
}

TEST(every_packet_comes_once_and_in_order)
{
	for (uint64_t seed = 0; seed < 100; seed++) {
		const struct trial *trial = run(seed, 0);

		ck_assert_uint_eq(trial->delivered, PACKETS);
		ck_assert_uint_eq(trial->losses, 0);
	}
}

TEST(a_lost_part_costs_only_its_packets_and_is_marked)
{
	for (uint64_t seed = 0; seed < 100; seed++) {
		const struct trial *trial = run(seed, 5);

		ck_assert_uint_gt(trial->delivered, PACKETS * 3 / 4);
		ck_assert_uint_gt(trial->losses, 0);
	}
}
