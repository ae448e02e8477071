#include "trace/atrace.h"

#include "tests/support/test.h"

TEST(a_category_has_its_tag_and_events)
{
	struct atrace_category category;
	struct atrace_event event;

	ck_assert(atrace_find_category("thermal", &category));
	ck_assert_int_eq(category.tag_bit, 27);
	ck_assert(atrace_take_event(&category.events, &event));
	ck_assert_str_eq(event.group, "thermal");
	ck_assert_str_eq(event.name, "cdev_update");
	ck_assert(atrace_take_event(&category.events, &event));
	ck_assert_str_eq(event.name, "thermal_temperature");
	ck_assert(!atrace_take_event(&category.events, &event));
	ck_assert(!atrace_find_category("therma", &category));
}

TEST(the_table_holds_every_published_row)
{
	const char *published =
		test_read_file(test_shared_path("reference/atrace-categories.tsv"), NULL);
	const char *rows = "category\tatrace_tag_bit\tftrace_event\n";

	for (struct atrace_category category = { 0 }; atrace_next_category(&category);) {
		const char *bit = category.tag_bit < 0 ? "" : test_format("%d", category.tag_bit);
		struct atrace_event event;

		if (strcmp(category.name, "waits") == 0) /* our own */
			continue;
		if (!category.events.size)
			rows = test_format("%s%s\t%s\t\n", rows, category.name, bit);
		while (atrace_take_event(&category.events, &event))
			rows = test_format("%s%s\t%s\t%s/%s\n", rows, category.name, bit,
					   event.group, event.name);
	}
	ck_assert(strcmp(rows, published) == 0);
}
