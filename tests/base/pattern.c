#include "base/pattern.h"

#include "tests/support/test.h"

static const struct {
	const char *expression, *text;
	int result;
} cases[] = {
	{ "app\\d+", "app12", 1 },
	{ "app\\d+", "appd", 0 },
	{ "app", "app1", 0 },
	{ "a|ab", "ab", 1 },
	{ "(?!sys)\\w+", "system", 0 },
	{ "[[:alpha:]]+-\\u0041", "job-A", 1 },
	{ "(", "", -EINVAL },
	{ "(.*){1,20}(\\d|-)", "a-name-that-would-take-for-ever", -EINVAL },
};

TEST_LOOP(ecmascript_expressions_match_whole_names_in_bounded_time, ARRAY_SIZE(cases))
{
	struct error err;

	ck_assert_int_eq(pattern_matches(cases[_i].expression, cases[_i].text, &err),
			 cases[_i].result);
}
