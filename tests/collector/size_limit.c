#include "collector/session/size_limit.h"

#include "tests/support/test.h"

#define BLOCK (100 * KIB)

static struct output_status written(uint64_t data_bytes, const struct file_contents *contents)
{
	return (struct output_status){ .bytes = data_bytes + contents->name_bytes,
				       .data_bytes = data_bytes };
}

TEST(a_single_file_keeps_room_for_its_tail_and_for_waiting_names)
{
	struct size_limit limit = size_limit_of(MIB, false, false);
	struct file_contents contents = { .has_data = true };
	struct output_status status = written(860 * KIB, &contents);

	ck_assert_int_eq(size_limit_judge(&limit, &contents, status, BLOCK, 0), SIZE_FITS);
	ck_assert_int_eq(size_limit_judge(&limit, &contents, status, BLOCK, 1), SIZE_IS_REACHED);
	/* Names never get more than half. */
	status = written(MIB / 2 - BLOCK, &contents);
	ck_assert_int_eq(size_limit_judge(&limit, &contents, status, BLOCK, 9 * MIB), SIZE_FITS);
}

TEST(what_is_yet_to_be_compressed_is_awaited)
{
	struct size_limit limit = size_limit_of(MIB, false, true);
	struct file_contents contents = { .has_data = true };

	ck_assert_int_eq(size_limit_judge(&limit, &contents,
					  (struct output_status){ .backlog = MIB }, BLOCK, 0),
			 SIZE_AWAITS_OUTPUT);
}

/* Each piece needs all of the names again. */
TEST_LOOP(a_series_stays_within_twice_the_size_of_one_file, 40)
{
	uint64_t state = _i;
	uint64_t names = test_random(&state) % (8 * MIB) >> _i % 8;
	uint64_t data = BLOCK * (1 + test_random(&state) % 300);
	struct size_limit limit = size_limit_of(MIB, true, false);
	uint64_t total = 0;

	for (uint64_t left = data; left;) {
		struct file_contents contents = { 0 };
		uint64_t taken = 0;

		size_limit_charge_names(&limit, &contents, names, names);
		while (taken < left &&
		       size_limit_judge(&limit, &contents, written(taken, &contents), BLOCK, 0) ==
			       SIZE_FITS) {
			taken += BLOCK;
			contents.has_data = true;
		}
		ck_assert_uint_gt(taken, 0);
		if (names < MIB / 4)
			ck_assert_uint_le(taken + names, MIB);
		size_limit_note_closed(&limit, &contents, written(taken, &contents), 0);
		total += taken + names;
		left -= taken;
	}
	ck_assert_uint_le(total, 2 * (data + names));
}
