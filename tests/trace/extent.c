#include "trace/extent.h"

#include "tests/support/test.h"

#define FILES 2000

TEST_LOOP(a_file_takes_a_name_once_unless_it_is_long_past, 8)
{
	uint64_t seed = (uint64_t)_i;
	bool has_name[FILES + 1] = { 0 };
	struct file_set files = { 0 };

	for (uint64_t newest = 0; newest < FILES - 2 * FILE_SET_SPAN;) {
		uint64_t file = newest + 1 + test_random(&seed) % (2 * (uint64_t)FILE_SET_SPAN);

		if (newest && test_random(&seed) % 16)
			file = newest - test_random(&seed) % MIN(newest, FILE_SET_SPAN + 4);
		newest = MAX(newest, file);
		ck_assert_int_eq(extent_takes_name(&(struct extent){ .file = file }, &files),
				 !has_name[file] || newest - file >= FILE_SET_SPAN);
		has_name[file] = true;
	}
}
