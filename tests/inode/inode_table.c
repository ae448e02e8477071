#include "inode/inode_table.h"

#include <stdio.h>
#include <sys/stat.h>

#include "tests/support/test.h"

#define INODES 300

static struct known_inode *mention(struct inode_table *table, uint64_t number, uint64_t now_ns)
{
	struct inode_key key = { 1, number };
	struct known_inode *inode = inode_table_find(table, key) ?: inode_table_add(table, key);

	inode_table_mention(table, inode, now_ns);
	return inode;
}

static bool has_path(const struct inode_table *table, uint64_t number, const char *text)
{
	const struct known_inode *inode = inode_table_find(table, (struct inode_key){ 1, number });

	for (const struct known_path *path = inode ? inode->first : NULL; path; path = path->next)
		if (strcmp(path->text, text) == 0)
			return true;
	return false;
}

/* With room, all that was mentioned since the horizon stays. Without, the loss is recorded. */
TEST_LOOP(no_name_that_a_file_needs_is_forgotten_silently, 6)
{
	enum {
		STEPS = 5000,
		RING = 200
	};
	struct {
		uint64_t number;
		char path[16];
	} events[STEPS + 1];
	unsigned lives[INODES] = { 0 };
	struct inode_table table;
	bool has_room = _i % 2;
	uint64_t seed = _i;

	inode_table_init(&table);
	table.kept_bytes = 4 * KIB;
	table.most_bytes = has_room ? 80 * KIB : 16 * KIB;
	for (uint64_t now = 1; now <= STEPS; now++) {
		uint64_t number = test_random(&seed) % (test_random(&seed) % 2 ? 5 : INODES);
		uint64_t horizon = now > RING ? now - RING : 1;

		lives[number] += test_random(&seed) % 3 == 0;
		events[now].number = number;
		snprintf(events[now].path, sizeof(events[now].path), "/%u", lives[number]);
		inode_table_add_path(&table, mention(&table, number, now), events[now].path,
				     S_IFREG, now);
		inode_table_trim(&table, horizon);

		uint64_t then = horizon + test_random(&seed) % (now - horizon + 1);
		if (table.bytes > table.most_bytes ||
		    (then > table.lost_until_ns &&
		     !has_path(&table, events[then].number, events[then].path)))
			ck_abort_msg("at step %d", (int)now);
	}
	ck_assert_int_eq(table.lost_until_ns == 0, has_room);
	inode_table_clear(&table);
	ck_assert_uint_eq(table.bytes, 0);
}

TEST(an_inode_that_is_still_sought_outlasts_the_horizon)
{
	struct inode_table table;

	inode_table_init(&table);
	table.kept_bytes = 0;
	mention(&table, 1, 10);
	inode_table_add_path(&table, mention(&table, 2, 20), "/named", S_IFREG, 20);
	inode_table_set_state(&table, mention(&table, 3, 30), INODE_DELETED);
	inode_table_trim(&table, 100);

	ck_assert_uint_eq(map_count(&table.inodes), 1);
	ck_assert_ptr_nonnull(inode_table_find(&table, (struct inode_key){ 1, 1 }));
	ck_assert(table.counts[INODE_SOUGHT] == 1 && table.counts[INODE_NAMED] == 1 &&
		  table.counts[INODE_DELETED] == 1);
	inode_table_clear(&table);
}

TEST(a_reused_number_keeps_only_the_paths_that_a_file_may_need)
{
	struct inode_table table;
	size_t settled_bytes = 0;

	inode_table_init(&table);
	for (uint64_t now = 1000; now < 2000; now++) {
		inode_table_add_path(&table, mention(&table, 1, now), test_format("/%d", (int)now),
				     S_IFREG, now);
		inode_table_trim(&table, now - 10);
		if (now == 1100)
			settled_bytes = table.bytes;
	}
	ck_assert_uint_eq(table.bytes, settled_bytes);
	ck_assert(has_path(&table, 1, "/1988") && !has_path(&table, 1, "/1987"));
	ck_assert_uint_eq(table.lost_until_ns, 0);
	inode_table_clear(&table);
}
