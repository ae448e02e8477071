#include "trace/interning.h"

#include "base/cleanup.h"
#include "protos/shared_memory.h"
#include "tests/support/test.h"
#include "trace/writer.h"

#define STACKS 3000
#define LEAF FIELD_InternedData_kernel_symbols
#define STACK (LEAF + 1)

struct bench {
	struct writer *writer;
	struct sequence sequence;
	struct intern_table *table;
};

static void set_up(struct bench *bench, size_t ring_size)
{
	struct error err;

	bench->writer = writer_new(1, &err);
	buffer_init(writer_buffer(bench->writer, 0), writer_pool(bench->writer), BUFFER_RING,
		    ring_size);
	sequence_init(&bench->sequence, bench->writer, 0);
	bench->table = intern_table_new(&bench->sequence, span_of("", 0), &err);
}

/* A sample is a packet whose timestamp is the iid of its stack. False: the table was full. */
static bool write_sample(struct bench *bench, uint64_t number, size_t name_size)
{
	static const uint8_t text[60000];
	static uint8_t body[sizeof(text) + 16];
	struct span key = span_of(&number, sizeof(number));
	uint8_t *out = sequence_reserve(&bench->sequence, 32);
	struct interned *stack = intern_find(bench->table, STACK, key);

	if (!stack) {
		uint8_t *end = wire_put_bytes(body, 2, text, name_size);
		struct interned *leaf =
			intern_add(bench->table, LEAF, key, span_of(body, end - body), NULL, 0);

		end = wire_put_number(body, 2, leaf ? leaf->iid : 0);
		stack = leaf ? intern_add(bench->table, STACK, key, span_of(body, end - body),
					  &leaf, 1)
			     : NULL;
	}
	out = wire_put_number(out, FIELD_TracePacket_timestamp, stack ? stack->iid : 0);
	ck_assert(sequence_commit(&bench->sequence, out, 1));
	return stack;
}

/* Checks that each name comes once, before its use, and is used. Returns the number of samples. */
static size_t check_file(struct bench *bench)
{
	AUTO(slice_list_release) slice_list slices = { 0 };
	struct map is_used = MAP_OF(bool);
	struct wire_field packet;
	struct wire_field entry;
	size_t samples = 0;
	size_t clears = 0;
	size_t faults = 0;
	bool *used;
	bool is_new;

	ck_assert(writer_share(bench->writer, writer_begin_file(bench->writer), &slices));
	for (size_t i = 0; i < slices.count; i++) {
		WIRE_FOR_EACH(packet, span_of(slices.items[i].block->data, slices.items[i].size)) {
			uint64_t stack = wire_find(packet.bytes, FIELD_TracePacket_timestamp).value;

			clears += wire_find(packet.bytes, FIELD_TracePacket_sequence_flags).value;
			faults += clears != SEQUENCE_STATE_CLEARED;
			samples += stack > 0;
			if (stack && (used = map_find(&is_used, &stack, sizeof(stack))))
				*used = true;
			else
				faults += stack > 0;
			WIRE_FOR_EACH(
				entry,
				wire_find(packet.bytes, FIELD_TracePacket_interned_data).bytes) {
				uint64_t iid = wire_find(entry.bytes, 1).value;
				uint64_t leaf = wire_find(entry.bytes, 2).value;

				/* Each field has its own iids, so those of leaves are set apart. */
				iid = entry.number == STACK ? iid : ~iid;
				leaf = ~leaf;
				map_put(&is_used, &iid, sizeof(iid), &is_new);
				faults += !is_new;
				if (entry.number == STACK &&
				    (used = map_find(&is_used, &leaf, sizeof(leaf))))
					*used = true;
				else
					faults += entry.number == STACK;
			}
		}
	}
	MAP_FOR_EACH(bool, flag, &is_used)
		faults += !*flag;
	ck_assert_uint_eq(faults, 0);
	map_clear(&is_used, NULL);
	return samples;
}

TEST_LOOP(each_file_has_the_names_that_it_mentions_and_no_others, 3)
{
	uint64_t seed = _i + 1;
	struct bench bench;

	set_up(&bench, 8 * KIB);
	for (int i = 1; i <= 8000; i++) {
		if (!write_sample(&bench, test_random(&seed) % STACKS, 5000))
			ck_abort_msg("the table is full at sample %d", i);
		if (i % 2000 == 0)
			ck_assert_uint_gt(check_file(&bench), 500);
	}
	writer_free(bench.writer);
}

TEST(a_full_table_takes_names_again_once_the_ring_has_moved_on)
{
	struct bench bench;
	uint64_t number = 0;

	set_up(&bench, 16 * KIB);
	while (write_sample(&bench, number++, 60000))
		;
	ck_assert_uint_eq(check_file(&bench), number - 1);
	while (!write_sample(&bench, number++, 60000))
		ck_assert_uint_lt(number, 5000);
	ck_assert_uint_gt(check_file(&bench), 0);
	writer_free(bench.writer);
}
