#include "inode/walk.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/inode/paths.h"
#include "tests/support/shell.h"
#include "tests/support/test.h"

/* Wants each inode until it has found it, as the scan does. */
struct census {
	struct walk_visitor visitor;
	struct map paths; /* of const char *, by inode number */
	struct mounts mounts;
	struct walk walk;
};

static bool wants(struct walk_visitor *visitor, uint64_t inode)
{
	return !map_find(&CONTAINER_OF(visitor, struct census, visitor)->paths, &inode,
			 sizeof(inode));
}

static void found(struct walk_visitor *visitor, const char *path, const struct stat *status)
{
	struct census *census = CONTAINER_OF(visitor, struct census, visitor);
	uint64_t inode = status->st_ino;

	*(const char **)map_put(&census->paths, &inode, sizeof(inode), NULL) =
		test_format("%s", path);
}

static struct census census_of(const char *root, bool descends)
{
	struct census census = { { wants, found }, MAP_OF(const char *) };

	ck_assert(walk_add_root(&census.walk, here(root), descends));
	return census;
}

static size_t step(struct census *census, size_t budget)
{
	return walk_step(&census->walk, &census->mounts, budget, &census->visitor);
}

static size_t finish(struct census *census)
{
	while (!walk_is_finished(&census->walk))
		step(census, SIZE_MAX);
	size_t count = map_count(&census->paths);
	map_clear(&census->paths, NULL);
	mounts_clear(&census->mounts);
	walk_clear(&census->walk);
	return count;
}

static bool has_found(const struct census *census, const char *relative)
{
	uint64_t inode = key_of(relative).inode;
	const char **path = map_find(&census->paths, &inode, sizeof(inode));

	return path && strcmp(*path, here(relative)) == 0;
}

TEST_LOOP(a_random_tree_is_read_once_whatever_the_pauses, 6)
{
	enum {
		COUNT = 700
	};
	const char *paths[COUNT] = { "top" };
	const char *directories[COUNT] = { "top" };
	size_t directory_count = 1;
	size_t entries = 0;
	uint64_t seed = _i;

	mkdir("top", 0755);
	for (int i = 1; i < COUNT; i++) {
		/* The first tree is one wide directory of directories, and the second is deep. */
		size_t parent = _i == 0	  ? 0
				: _i == 1 ? directory_count - 1
					  : test_random(&seed) % directory_count;
		uint64_t kind = _i == 0 ? 0 : test_random(&seed) % 3;

		paths[i] = test_format("%s/%d", directories[parent], i);
		if (kind == 0 && mkdir(paths[i], 0755) == 0)
			directories[directory_count++] = paths[i];
		else
			ck_assert_int_eq(kind == 1 ? symlink("..", paths[i])
						   : close(creat(paths[i], 0644)),
					 0);
	}

	struct census census = census_of("top", true);
	while (!walk_is_finished(&census.walk)) {
		size_t budget = 1 + test_random(&seed) % (_i % 2 ? 5 : 1000);
		size_t count = step(&census, budget);

		ck_assert_uint_le(count, budget);
		entries += count;
	}
	ck_assert_uint_eq(entries, COUNT - 1 + 2 * directory_count);
	for (int i = 0; i < COUNT; i++)
		ck_assert_msg(has_found(&census, paths[i]), "%s", paths[i]);
	ck_assert_uint_eq(finish(&census), COUNT);
}

TEST(memory_does_not_follow_the_width_of_a_directory)
{
	size_t most = 0;

	shell_ok("mkdir top && cd top && mkdir $(seq 2000)");
	struct census census = census_of("top", true);
	while (!walk_is_finished(&census.walk)) {
		step(&census, 100);
		most = MAX(most, census.walk.stack.count);
	}
	ck_assert_uint_lt(most, 400);
	ck_assert_uint_eq(finish(&census), 2001);
}

TEST(a_root_that_does_not_descend_is_only_listed)
{
	shell_ok("mkdir -p top/a/b");
	struct census census = census_of("top", false);

	ck_assert_uint_eq(finish(&census), 2);
}

TEST(mount_points_are_left_alone)
{
	shell_ok("mkdir -p top/mounted/a top/plain");
	struct census census = census_of("top", true);

	mounts_parse(&census.mounts,
		     strdup(test_format("1 1 0:9 / %s rw - nfs a:/ rw", here("top/mounted"))));
	ck_assert_uint_eq(finish(&census), 2);
}

TEST(a_directory_that_becomes_a_link_during_a_pause_is_not_followed)
{
	shell_ok("mkdir -p top/a/b elsewhere/b/secret");
	struct census census = census_of("top", true);

	while (!has_found(&census, "top/a/b"))
		step(&census, 1);
	shell_ok("mv top/a moved && ln -s ../elsewhere top/a");
	while (!walk_is_finished(&census.walk))
		step(&census, 1);

	uint64_t secret = key_of("elsewhere/b/secret").inode;
	ck_assert(wants(&census.visitor, secret));
	finish(&census);
}
