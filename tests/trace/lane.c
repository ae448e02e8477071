/* Shares of a ring, with built-in packets and programs' packets that carry their own number. */
#include <stdlib.h>

#include "protos/wire.h"
#include "tests/support/test.h"
#include "trace/writer.h"

#define RING (256 * KIB)
#define BLOCK (RING / 8)
#define WRITERS 600
#define KERNEL 0 /* the writer that is a built-in source */
#define FIRST_ID 2

struct tally {
	uint64_t written, retired, first_held, held, held_bytes;
};

struct ring {
	struct writer *writer;
	struct buffer *buffer;
	struct sequence sequences[WRITERS];
	struct ring_lane lanes[WRITERS];
	struct tally tallies[WRITERS];
	uint64_t positions[WRITERS];
};

static uint64_t number_of(struct span packet)
{
	return wire_find(packet, FIELD_TracePacket_timestamp).value;
}

static void on_retired(void *context, uint32_t sequence_id, struct span packet)
{
	struct ring *ring = context;

	if (number_of(packet) != ++ring->tallies[sequence_id - FIRST_ID].retired)
		ck_abort_msg("sequence %u retired out of order", sequence_id);
}

static struct ring *ring_new(void)
{
	struct ring *ring = test_keep(calloc(1, sizeof(*ring)));
	struct error err;

	ring->writer = writer_new(1, &err);
	ring->buffer = writer_buffer(ring->writer, 0);
	buffer_init(ring->buffer, writer_pool(ring->writer), BUFFER_RING, RING);
	for (int i = 0; i < WRITERS; i++)
		sequence_init_as(&ring->sequences[i], ring->writer, 0, 1000, i);
	writer_on_retire(ring->writer, on_retired, ring);
	return ring;
}

static void put(struct ring *ring, int who, size_t padding, size_t count)
{
	static const uint8_t zeros[RING];
	static uint8_t bytes[RING + 32];
	struct sequence *sequence = &ring->sequences[who];

	while (count--) {
		uint8_t *start = who == KERNEL ? sequence_reserve(sequence, padding + 32) : bytes;
		uint8_t *end = wire_put_number(start, FIELD_TracePacket_timestamp,
					       ++ring->tallies[who].written);

		end = wire_put_bytes(end, 4000, zeros, padding);
		if (!(who == KERNEL ? sequence_commit(sequence, end, 1)
				    : sequence_append(sequence, &ring->lanes[who],
						      span_of(start, end - start), 1)))
			ck_abort_msg("a packet was refused");
		ring->positions[who] = buffer_position(ring->buffer, &ring->lanes[who]);
	}
}

static void tally_packet(struct ring *ring, struct span packet)
{
	uint64_t id = wire_find(packet, FIELD_TracePacket_trusted_packet_sequence_id).value;
	struct tally *tally = &ring->tallies[id - FIRST_ID];

	if (!tally->held)
		tally->first_held = number_of(packet);
	if (number_of(packet) != tally->first_held + tally->held++)
		ck_abort_msg("sequence %d has a gap", (int)id);
	tally->held_bytes += packet.size;
}

/* Each sequence has its newest packets without a gap, and the rest was retired and counted. */
static void take_stock(struct ring *ring)
{
	slice_list slices = { 0 };
	struct wire_field packet;
	uint64_t missing = 0;
	size_t memory = 0;

	for (int i = 0; i < WRITERS; i++)
		ring->tallies[i].held = ring->tallies[i].held_bytes = 0;
	ck_assert(buffer_share(ring->buffer, &slices));
	for (size_t i = 0; i < slices.count; i++) {
		const struct block *block = slices.items[i].block;

		memory += block->needs_retiring ? block->capacity : block->used;
		WIRE_FOR_EACH(packet, span_of(block->data, block->used))
			tally_packet(ring, packet.bytes);
	}
	ck_assert_uint_le(memory, RING);
	ck_assert_uint_eq(slice_list_size(&slices), ring->buffer->held);
	slice_list_release(&slices);
	for (int i = 0; i < WRITERS; i++) {
		const struct tally *tally = &ring->tallies[i];
		bool holds = buffer_holds(ring->buffer, &ring->lanes[i], ring->positions[i]);

		if ((tally->held && tally->first_held + tally->held - 1 != tally->written) ||
		    (i != KERNEL &&
		     (tally->retired + tally->held != tally->written || holds != !!tally->held)))
			ck_abort_msg("writer %d does not add up", i);
		missing += tally->written - tally->held;
	}
	ck_assert_uint_eq(ring->buffer->stats.events_overwritten, missing);
}

TEST_LOOP(flooders_leave_the_kernel_its_half_and_a_program_its_part, 4)
{
	struct ring *ring = ring_new();
	int flooders = 1 << _i;

	put(ring, KERNEL, 1000, 120);
	put(ring, 1, 100, 60);
	for (int i = 0; i < 4000; i++)
		put(ring, 2 + i % flooders, 300, 1);
	take_stock(ring);
	ck_assert_uint_eq(ring->tallies[KERNEL].held, 120);
	ck_assert_uint_eq(ring->tallies[1].held, 60);
	ck_assert_uint_eq(writer_horizon(ring->writer), 0);
	ck_assert(!ring->lanes[1].was_cut_short);
	for (int i = 0; i < flooders; i++) {
		ck_assert_uint_gt(ring->tallies[2 + i].held_bytes, RING / 3 / flooders);
		ck_assert(ring->lanes[2 + i].was_cut_short);
	}
	writer_free(ring->writer);
}

TEST(busy_kernel_and_flooder_have_half_each)
{
	struct ring *ring = ring_new();

	for (int i = 0; i < 1000; i++) {
		put(ring, KERNEL, 1000, 1);
		put(ring, 1, 1000, 8);
	}
	take_stock(ring);
	ck_assert_uint_gt(ring->tallies[KERNEL].held_bytes, RING / 2 - BLOCK - 2 * KIB);
	ck_assert_uint_gt(ring->tallies[1].held_bytes, RING / 2 - BLOCK);
	ck_assert_uint_eq(writer_horizon(ring->writer), ring->buffer->oldest->opened_ns);
	writer_free(ring->writer);
}

TEST(without_a_flood_all_cover_the_same_time)
{
	struct ring *ring = ring_new();

	put(ring, 2, 10, 1);
	for (int i = 0; i < 500; i++) {
		put(ring, KERNEL, 1000, 10);
		put(ring, 1, 0, 1);
	}
	take_stock(ring);

	uint64_t rounds = ring->tallies[KERNEL].held / 10;
	ck_assert_uint_gt(ring->tallies[KERNEL].held_bytes, RING - BLOCK - 8 * KIB);
	ck_assert_uint_ge(ring->tallies[1].held, rounds);
	ck_assert_uint_le(ring->tallies[1].held, 5 * rounds / 2);
	ck_assert_uint_eq(ring->tallies[2].held, 0);
	ck_assert(!ring->lanes[1].was_cut_short);
	writer_free(ring->writer);
}

TEST(programs_that_have_gone_share_one_part)
{
	struct ring *ring = ring_new();

	for (int i = 2; i < WRITERS; i++) {
		put(ring, 1, 1000, 2);
		put(ring, i, 1000, 3);
		buffer_leave(ring->buffer, &ring->lanes[i]);
	}
	take_stock(ring);
	ck_assert_uint_gt(ring->tallies[1].held_bytes, RING * 2 / 5);
	ck_assert_uint_eq(ring->tallies[WRITERS - 30].held, 3);
	ck_assert_uint_eq(ring->tallies[WRITERS - 60].held, 0);
	ck_assert_uint_gt(writer_horizon(ring->writer), 0);
	writer_free(ring->writer);
}

TEST(one_huge_packet_is_no_way_around_a_share)
{
	struct ring *ring = ring_new();

	put(ring, KERNEL, 1000, 100);
	put(ring, 1, 100, 10);
	put(ring, 2, RING - KIB, 2);
	take_stock(ring);
	ck_assert_uint_eq(ring->buffer->stats.events_overwritten, 2);
	ck_assert_uint_eq(ring->tallies[2].held, 0);
	writer_free(ring->writer);
}

TEST_LOOP(any_mix_stays_under_the_ceiling_and_adds_up, 6)
{
	struct ring *ring = ring_new();
	bool has_left[WRITERS] = { false };
	uint64_t seed = _i;

	for (int step = 1; step <= 3000; step++) {
		int who = (int)(test_random(&seed) % (1 + test_random(&seed) % (3 + 119 * _i)));

		if (has_left[who])
			continue;
		put(ring, who, test_random(&seed) % (1 << test_random(&seed) % 15), 1 + step % 4);
		has_left[who] = who != KERNEL && test_random(&seed) % 16 < (unsigned)_i;
		if (has_left[who])
			buffer_leave(ring->buffer, &ring->lanes[who]);
		if (step % 100 == 0)
			take_stock(ring);
	}
	for (struct block_slice slice; (slice = writer_take(ring->writer, 0, true)).block;)
		block_release(slice.block);
	for (int i = 1; i < WRITERS; i++)
		if (ring->tallies[i].retired != ring->tallies[i].written)
			ck_abort_msg("writer %d has packets left", i);
	ck_assert_uint_eq(ring->buffer->held + ring->buffer->lanes.memory, 0);
	writer_free(ring->writer);
}
