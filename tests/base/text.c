#include "base/text.h"
#include "base/units.h"
#include "tests/support/test.h"

TEST(escapes_controls_and_invalid_utf8_only)
{
	ck_assert_str_eq(test_keep(text_escape(span_of_text("caf\xc3\xa9 \x1b[0m\n\xff\xc2\x9b"))),
			 "caf\xc3\xa9 \\x1b[0m\\x0a\\xff\\xc2\\x9b");
}

TEST(suggests_the_nearest_name_or_none)
{
	struct suggestion near = { .typed = "shced_switch" };
	struct suggestion far = { .typed = "banana" };
	const char *names[] = { "sched_waking", "sched_switch", "sched_wait" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		suggestion_offer(&near, names[i]);
		suggestion_offer(&far, names[i]);
	}
	ck_assert_str_eq(near.best, "sched_switch");
	ck_assert_ptr_null(far.best);
}

TEST(parses_and_shows_units)
{
	struct error err;
	uint64_t value;

	assert_ok(units_parse_time("1.5m", &value, &err), err);
	ck_assert_uint_eq(value, 90000000000);
	assert_ok(units_parse_size("32MB", &value, &err), err);
	ck_assert_uint_eq(value, 32 * MIB);
	ck_assert_int_lt(units_parse_time("10", &value, &err), 0);
	ck_assert_int_lt(units_parse_size("-1kb", &value, &err), 0);
	ck_assert_int_lt(units_parse_size("99999999999999gb", &value, &err), 0);
	ck_assert_str_eq(test_format("%s, %s, %s", units_size(1536).text, units_time(12500000).text,
				     units_count(1234567).text),
			 "1.50 KiB, 12.5 ms, 1,234,567");
}
