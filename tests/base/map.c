#include "base/map.h"
#include "tests/support/test.h"

TEST_LOOP(agrees_with_a_plain_array, 3)
{
	struct map map = MAP_OF(uint64_t);
	uint64_t last_use[200] = { 0 };
	uint64_t seed = _i;

	for (uint64_t now = 1; now < 5000; now++) {
		uint32_t key = test_random(&seed) % ARRAY_SIZE(last_use);
		bool added;
		uint64_t *value = map_put(&map, &key, sizeof(key), &added);

		ck_assert(added == !last_use[key] && *value == last_use[key]);
		*value = last_use[key] = now;
		map_touch(&map, value);
		if (test_random(&seed) % 3 == 0) {
			map_remove(&map, value);
			last_use[key] = 0;
		}
	}

	uint64_t previous = 0;
	MAP_FOR_EACH(uint64_t, value, &map) {
		ck_assert_uint_gt(*value, previous);
		previous = *value;
		map_remove(&map, value);
	}
	ck_assert_uint_gt(previous, 0);
	ck_assert_uint_eq(map_count(&map), 0);
}
