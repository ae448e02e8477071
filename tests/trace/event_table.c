#include "trace/event_table.h"

#include <stdio.h>

#include "tests/support/test.h"

TEST(every_event_is_found_by_its_names_and_by_its_number)
{
	struct typed_event found;
	unsigned count = 0;

	for (struct typed_event event = { 0 }; event_table_next(&event); count++) {
		ck_assert_msg(event_table_find(event.group, event.name, &found), "%s", event.name);
		ck_assert_uint_eq(found.number, event.number);
		ck_assert(event_table_find_number(event.number, &found));
		ck_assert_ptr_eq(found.fields, event.fields);
	}
	ck_assert_uint_eq(count, 592);
	ck_assert(event_table_find_name("sched_waking", &found));
	ck_assert_str_eq(found.group, "sched");
}

TEST(other_events_are_not_found)
{
	struct typed_event found;

	ck_assert(!event_table_find("sched", "sched_switc", &found));
	ck_assert(!event_table_find("", "", &found));
	ck_assert(!event_table_find("zzz", "zzz", &found));
	ck_assert(!event_table_find_name("sched", &found));
	ck_assert(!event_table_find_number(0, &found));
	ck_assert(!event_table_find_number(327, &found));
}

TEST(the_table_agrees_with_the_published_schema)
{
	static const char *const types[] = {
		"int32", "int64", "uint32", "uint64", "string", "bytes"
	};
	size_t size;
	const char *rows = test_read_file(test_shared_path("reference/ftrace-events.tsv"), &size);
	unsigned count = 0;

	for (struct typed_event event = { 0 }; event_table_next(&event);) {
		for (struct typed_field field = { 0 }; typed_event_next_field(&event, &field);) {
			char row[256];

			snprintf(row, sizeof(row), "\n%s\t%s\t%u\t%s\t%u\t%s\n", event.group,
				 event.name, event.number, field.name, field.number,
				 types[field.type]);
			ck_assert_msg(memmem(rows, size, row, strlen(row)), "%s", row);
			count++;
		}
	}
	ck_assert_uint_eq(count, 2656);
}
