#include "collector/output/trace_sink.h"

#include <signal.h>
#include <sys/resource.h>

#include "protos/wire.h"
#include "tests/support/test.h"

#define ITEMS 20
#define PACKET_SIZE ((size_t)100)
#define MOST_PACKETS 30

/* Each packet is one event, and holds its number. Items with no block ask for a sync. */
static size_t make_items(struct sink_item *items, struct block_pool *pool, uint64_t *seed)
{
	size_t packets = 0;

	for (size_t i = 0; i < ITEMS; i++) {
		if (test_random(seed) % 8 == 0)
			continue;
		struct block *block = block_new(pool, 0, false);

		block->events = 1 + test_random(seed) % MOST_PACKETS;
		for (size_t n = 0; n < block->events; n++, block->used += PACKET_SIZE) {
			uint8_t body[PACKET_SIZE - 2];

			memset(body, (uint8_t)packets++, sizeof(body));
			wire_put_bytes(block->data + block->used, FIELD_Trace_packet, body,
				       sizeof(body));
		}
		items[i] = (struct sink_item){ block_slice(block), true };
		block_release(block);
	}
	return packets;
}

TEST_LOOP(a_file_that_fills_up_keeps_every_whole_packet_in_order, 24)
{
	uint64_t seed = (uint64_t)_i;
	struct block_pool *pool = block_pool_new();
	struct sink_item items[ITEMS] = { 0 };
	size_t whole_size = make_items(items, pool, &seed) * PACKET_SIZE;
	size_t room = 1 + test_random(&seed) % (whole_size + whole_size / 4);
	struct trace_sink sink = { .options = { .target = &sink.target, .publish_at_once = true } };
	struct rlimit before;
	struct error err;
	int taken = 0;

	assert_ok(target_prepare(&sink.target, "t", false, &err), err);
	assert_ok(trace_sink_open(&sink, &err), err);
	/* Check keeps its results in a file, so nothing is asserted under the limit. */
	signal(SIGXFSZ, SIG_IGN);
	getrlimit(RLIMIT_FSIZE, &before);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ room, before.rlim_max });
	for (size_t at = 0; at < ITEMS && taken >= 0; at += (size_t)taken)
		taken = trace_sink_take(&sink, items + at, ITEMS - at, &err);
	setrlimit(RLIMIT_FSIZE, &before);
	ck_assert_int_eq(MIN(taken, 0), room < whole_size ? -EFBIG : 0);

	size_t size;
	const uint8_t *bytes = (const uint8_t *)test_read_file("t", &size);
	ck_assert_uint_eq(size, MIN(whole_size, room - room % PACKET_SIZE));
	ck_assert_uint_eq(sink.bytes, size);
	ck_assert_uint_le(sink.events, size / PACKET_SIZE);
	ck_assert_uint_lt(size / PACKET_SIZE - sink.events, taken < 0 ? MOST_PACKETS : 1);
	for (size_t at = 0; at < size; at += PACKET_SIZE)
		ck_assert_uint_eq(bytes[at + PACKET_SIZE - 1], (uint8_t)(at / PACKET_SIZE));
	trace_sink_close(&sink, taken < 0, &err);
	for (size_t i = 0; i < ITEMS; i++)
		if (items[i].slice.block)
			block_release(items[i].slice.block);
	block_pool_free(pool);
}
