#include "inode/catalog.h"

#include <stdio.h>
#include <sys/stat.h>

#include "tests/support/test.h"

#define INODES 300

static struct known_inode *mention(struct catalog *catalog, uint64_t number, uint64_t now_ns)
{
	struct inode_key key = { 1, number };
	struct known_inode *inode = catalog_find(catalog, key) ?: catalog_add(catalog, key);

	catalog_mention(catalog, inode, now_ns);
	return inode;
}

static bool has_path(const struct catalog *catalog, uint64_t number, const char *text)
{
	const struct known_inode *inode = catalog_find(catalog, (struct inode_key){ 1, number });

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
	struct catalog catalog;
	bool has_room = _i % 2;
	uint64_t seed = _i;

	catalog_init(&catalog);
	catalog.kept_bytes = 4 * KIB;
	catalog.most_bytes = has_room ? 80 * KIB : 16 * KIB;
	for (uint64_t now = 1; now <= STEPS; now++) {
		uint64_t number = test_random(&seed) % (test_random(&seed) % 2 ? 5 : INODES);
		uint64_t horizon = now > RING ? now - RING : 1;

		lives[number] += test_random(&seed) % 3 == 0;
		events[now].number = number;
		snprintf(events[now].path, sizeof(events[now].path), "/%u", lives[number]);
		catalog_add_path(&catalog, mention(&catalog, number, now), events[now].path,
				 S_IFREG, now);
		catalog_trim(&catalog, horizon);

		uint64_t then = horizon + test_random(&seed) % (now - horizon + 1);
		if (catalog.bytes > catalog.most_bytes ||
		    (then > catalog.lost_until_ns &&
		     !has_path(&catalog, events[then].number, events[then].path)))
			ck_abort_msg("at step %d", (int)now);
	}
	ck_assert_int_eq(catalog.lost_until_ns == 0, has_room);
	catalog_clear(&catalog);
	ck_assert_uint_eq(catalog.bytes, 0);
}

TEST(an_inode_that_is_still_sought_outlasts_the_horizon)
{
	struct catalog catalog;

	catalog_init(&catalog);
	catalog.kept_bytes = 0;
	mention(&catalog, 1, 10);
	catalog_add_path(&catalog, mention(&catalog, 2, 20), "/named", S_IFREG, 20);
	catalog_set_state(&catalog, mention(&catalog, 3, 30), INODE_DELETED);
	catalog_trim(&catalog, 100);

	ck_assert_uint_eq(map_count(&catalog.inodes), 1);
	ck_assert_ptr_nonnull(catalog_find(&catalog, (struct inode_key){ 1, 1 }));
	ck_assert(catalog.counts[INODE_SOUGHT] == 1 && catalog.counts[INODE_NAMED] == 1 &&
		  catalog.counts[INODE_DELETED] == 1);
	catalog_clear(&catalog);
}

TEST(a_reused_number_keeps_only_the_paths_that_a_file_may_need)
{
	struct catalog catalog;
	size_t settled_bytes = 0;

	catalog_init(&catalog);
	for (uint64_t now = 1000; now < 2000; now++) {
		catalog_add_path(&catalog, mention(&catalog, 1, now), test_format("/%d", (int)now),
				 S_IFREG, now);
		catalog_trim(&catalog, now - 10);
		if (now == 1100)
			settled_bytes = catalog.bytes;
	}
	ck_assert_uint_eq(catalog.bytes, settled_bytes);
	ck_assert(has_path(&catalog, 1, "/1988") && !has_path(&catalog, 1, "/1987"));
	ck_assert_uint_eq(catalog.lost_until_ns, 0);
	catalog_clear(&catalog);
}
