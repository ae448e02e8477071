/* Android's file of vendor categories. */
#include "tests/support/test.h"
#include "trace/atrace.h"

static const char *events_of(const char *name)
{
	struct atrace_category category;
	const char *all = "";

	ck_assert_msg(atrace_find_category(name, &category), "no category %s", name);
	for (struct atrace_event event; atrace_take_event(&category.events, &event);)
		all = test_format("%s%s/%s ", all, event.group, event.name);
	return all;
}

TEST(a_vendor_adds_categories_and_events)
{
	const char *gfx = events_of("gfx");
	struct atrace_category category;

	atrace_add_vendor_categories(
		"\xef\xbb\xbfgfx\r\n mali/power \r\n\r\n"
		"thermal_tj\n\texynos/pressure\n bad\n a/b/c\n exynos/update\n"
		"view\n ui/draw\nnot a name\n lost/event\nempty\ngfx\n mali/pm");
	ck_assert_str_eq(events_of("gfx"), test_format("%smali/power mali/pm ", gfx));
	ck_assert_str_eq(events_of("thermal_tj"), "exynos/pressure exynos/update ");
	ck_assert_str_eq(events_of("view"), "ui/draw ");
	ck_assert_str_eq(events_of("empty"), "");
	ck_assert(atrace_find_category("thermal_tj", &category) &&
		  category.tag_bit == ATRACE_NO_TAG);
	ck_assert(atrace_find_category("gfx", &category) && category.tag_bit == 1);
	ck_assert(!atrace_find_category("not", &category));
}
