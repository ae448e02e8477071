#include "base/units.h"

#include <errno.h>

#include "tests/support/test.h"

static uint64_t parsed(int (*parse)(const char *, uint64_t *, struct error *), const char *text)
{
	struct error err;
	uint64_t value;

	assert_ok(parse(text, &value, &err), err);
	return value;
}

TEST(times_and_sizes_are_read_as_people_type_them)
{
	ck_assert_uint_eq(parsed(units_parse_time, "500ms"), 500000000);
	ck_assert_uint_eq(parsed(units_parse_time, "1.5m"), 90000000000);
	ck_assert_uint_eq(parsed(units_parse_time, "2 H"), 7200000000000);
	ck_assert_uint_eq(parsed(units_parse_time, "0"), 0);
	ck_assert_uint_eq(parsed(units_parse_time, "1500ns"), 1500);
	ck_assert_uint_eq(parsed(units_parse_size, "32mb"), 33554432);
	ck_assert_uint_eq(parsed(units_parse_size, "0.5K"), 512);
	ck_assert_uint_eq(parsed(units_parse_size, "5GiB"), 5368709120);
}

TEST(a_doubtful_quantity_is_refused)
{
	static const char *const doubtful[] = { "",	"10",	  "s",	   "-1s", "1e3s", "0x10s",
						"1,5s", "1.2.3s", "1s2ms", ".s",  "infs" };
	struct error err;
	uint64_t value;

	for (size_t i = 0; i < ARRAY_SIZE(doubtful); i++)
		ck_assert_msg(units_parse_time(doubtful[i], &value, &err) == -EINVAL, "'%s'",
			      doubtful[i]);
	ck_assert_int_eq(units_parse_size("99999999999gb", &value, &err), -ERANGE);
}

TEST(quantities_are_shown_with_three_digits)
{
	ck_assert_str_eq(units_size(1023).text, "1023 B");
	ck_assert_str_eq(units_size(12897485).text, "12.3 MiB");
	ck_assert_str_eq(units_time(1250000).text, "1.25 ms");
	ck_assert_str_eq(units_time(9999).text, "10.0 us");
	ck_assert_str_eq(units_count(999).text, "999");
	ck_assert_str_eq(units_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
}
