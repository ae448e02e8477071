/* Sequences and buffers, against a model: packets of random sizes that carry their own number. */
#include "trace/writer.h"

#include <stdlib.h>

#include "protos/wire.h"
#include "tests/support/test.h"
#include "tests/support/trace_file.h"

#define PACKETS 1500

struct bench {
	struct writer *writer;
	struct buffer *buffer;
	struct sequence sequence;
	uint64_t seed, last_number;
};

static struct bench bench_new(enum buffer_policy policy, size_t ceiling, uint64_t seed)
{
	struct error err;
	struct bench bench = { .writer = writer_new(1, &err), .seed = seed };

	bench.buffer = writer_buffer(bench.writer, 0);
	buffer_init(bench.buffer, writer_pool(bench.writer), policy, ceiling);
	sequence_init(&bench.sequence, bench.writer, 0);
	return bench;
}

static bool write_packet(struct bench *bench, size_t padding)
{
	static const uint8_t zeros[2 * BLOCK_SIZE];
	uint8_t *out = sequence_reserve(&bench->sequence, padding + 32);

	out = wire_put_number(out, FIELD_TracePacket_timestamp, ++bench->last_number);
	out = wire_put_bytes(out, 4000, zeros, padding);
	return sequence_commit(&bench->sequence, out, 1);
}

static bool write_random_packet(struct bench *bench)
{
	return write_packet(bench,
			    test_random(&bench->seed) % (1 << test_random(&bench->seed) % 13));
}

/* Releases the slices. */
static struct trace_file *parse_slices(slice_list *slices)
{
	uint8_t *bytes = test_keep(malloc(slice_list_size(slices) + 1));
	uint8_t *end = bytes;

	for (size_t i = 0; i < slices->count; i++)
		end = mempcpy(end, slices->items[i].block->data, slices->items[i].size);
	slice_list_release(slices);
	return trace_parse(span_of(bytes, end - bytes));
}

static struct trace_file *contents(const struct bench *bench)
{
	slice_list slices = { 0 };

	ck_assert(buffer_share(bench->buffer, &slices));
	return parse_slices(&slices);
}

static void assert_numbers(const struct trace_file *trace, uint64_t first, uint64_t last)
{
	ck_assert_uint_eq(trace->packets.count, last - first + 1);
	TRACE_FOR_EACH(packet, trace)
		if (packet->timestamp != first++ || packet->trusted_packet_sequence_id != 2)
			ck_abort_msg("packet %llu is wrong", (unsigned long long)first - 1);
}

TEST_LOOP(a_ring_keeps_the_newest_and_counts_the_rest, 6)
{
	size_t ceiling = 16 * KIB << _i;
	struct bench bench = bench_new(BUFFER_RING, ceiling, _i);

	for (int i = 0; i < 2 * PACKETS; i++)
		if (!write_random_packet(&bench) || bench.buffer->held > ceiling)
			ck_abort_msg("packet %d was refused or overfilled the ring", i);
	ck_assert_uint_ge(bench.buffer->held, ceiling * 7 / 8 - 5 * KIB);
	assert_numbers(contents(&bench), bench.buffer->stats.events_overwritten + 1, 2 * PACKETS);
	ck_assert_uint_eq(bench.buffer->stats.bytes_written,
			  bench.buffer->stats.bytes_overwritten + bench.buffer->held);
	writer_free(bench.writer);
}

TEST_LOOP(a_discarding_buffer_keeps_the_oldest_with_no_gap, 6)
{
	struct bench bench = bench_new(BUFFER_DISCARD, 8 * KIB << _i, _i);

	for (int i = 0; i < PACKETS; i++)
		write_random_packet(&bench);
	const struct writer_totals *totals = writer_totals(bench.writer);
	ck_assert_uint_gt(totals->events_refused, 0);
	ck_assert_uint_eq(totals->events + totals->events_refused, PACKETS);
	assert_numbers(contents(&bench), 1, totals->events);
	writer_free(bench.writer);
}

TEST_LOOP(a_backlog_marks_each_gap_and_no_other_place, 6)
{
	struct bench bench = bench_new(BUFFER_BACKLOG, 16 * KIB, _i);
	slice_list taken = { 0 };
	uint64_t previous = 0;

	for (int i = 0; i < PACKETS; i++) {
		write_random_packet(&bench);
		if (test_random(&bench.seed) % 8 == 0)
			ck_assert(ARRAY_PUSH(&taken, writer_take(bench.writer, 0, false)));
	}
	const struct trace_file *trace = parse_slices(&taken);
	TRACE_FOR_EACH(packet, trace) {
		ck_assert_int_eq(packet->previous_packet_dropped,
				 packet->timestamp != previous + 1);
		previous = packet->timestamp;
	}
	ck_assert_uint_gt(writer_totals(bench.writer)->events_refused, 0);
	ck_assert_uint_eq(trace->packets.count + contents(&bench)->packets.count +
				  writer_totals(bench.writer)->events_refused,
			  PACKETS);
	writer_free(bench.writer);
}

TEST(a_shared_ring_stays_as_it_was_while_writing_goes_on)
{
	struct bench bench = bench_new(BUFFER_RING, 64 * KIB, 1);
	slice_list snapshot = { 0 };

	for (int i = 0; i < 10; i++)
		write_packet(&bench, 100);
	ck_assert(buffer_share(bench.buffer, &snapshot));
	for (int i = 0; i < PACKETS; i++)
		write_random_packet(&bench);
	assert_numbers(parse_slices(&snapshot), 1, 10);
	writer_free(bench.writer);
}

TEST(a_packet_may_exceed_a_block_but_not_its_buffer)
{
	struct bench bench = bench_new(BUFFER_RING, BLOCK_SIZE * 3 / 2, 1);

	ck_assert(write_packet(&bench, BLOCK_SIZE + 1));
	ck_assert(!write_packet(&bench, 2 * BLOCK_SIZE));
	assert_numbers(contents(&bench), 1, 1);
	writer_free(bench.writer);
}

TEST(captured_packets_bypass_a_full_buffer)
{
	struct bench bench = bench_new(BUFFER_DISCARD, KIB, 1);
	slice_list captured = { 0 };

	ck_assert(!write_packet(&bench, 2 * KIB));
	writer_capture_begin(bench.writer);
	ck_assert(write_packet(&bench, 2 * KIB));
	ck_assert(writer_capture_end(bench.writer, &captured));
	assert_numbers(parse_slices(&captured), 2, 2);
	ck_assert_uint_eq(bench.buffer->held, 0);
	writer_free(bench.writer);
}
