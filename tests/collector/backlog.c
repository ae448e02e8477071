#include "collector/session/backlog.h"

#include "tests/support/test.h"

static const struct {
	size_t ceiling, gathered;
} gatherings[] = { { MIB, 64 * KIB },
		   { 12 * MIB, 768 * KIB },
		   { 64 * MIB, 1280 * KIB },
		   { 1024 * MIB, 1280 * KIB } };

static void add_packet(struct sequence *sequence)
{
	uint8_t *packet = sequence_reserve(sequence, KIB);

	ck_assert_ptr_nonnull(packet);
	memset(packet, 0, KIB);
	ck_assert(sequence_commit(sequence, packet + KIB, 1));
}

TEST_LOOP(a_buffer_gathers_a_small_part_of_its_ceiling_unless_a_write_is_due,
	  ARRAY_SIZE(gatherings))
{
	struct error err;
	struct backlog backlog = { writer_new(1, &err) };
	struct buffer *buffer = writer_buffer(backlog.writer, 0);
	struct sequence sequence;

	buffer_init(buffer, writer_pool(backlog.writer), BUFFER_BACKLOG, gatherings[_i].ceiling);
	sequence_init(&sequence, backlog.writer, 0);
	while (!backlog_is_worth_writing(&backlog))
		add_packet(&sequence);
	ck_assert_uint_ge(buffer->held, gatherings[_i].gathered);
	ck_assert_uint_lt(buffer->held, gatherings[_i].gathered + 2 * KIB);

	backlog_discard(&backlog);
	ck_assert(!backlog_is_worth_writing(&backlog));
	add_packet(&sequence);
	backlog_make_all_due(&backlog);
	ck_assert(backlog_is_worth_writing(&backlog));
	writer_free(backlog.writer);
}
