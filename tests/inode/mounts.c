#include "inode/mounts.h"

#include <stdlib.h>
#include <sys/sysmacros.h>

#include "inode/path.h"
#include "tests/support/test.h"

static const char table[] = "20 1 8:1 /srv /bound rw shared:1 master:2 - ext4 /dev/sda1 rw\n"
			    "21 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
			    "22 21 0:30 /@home /home rw - btrfs /dev/sdb rw\n"
			    "23 21 8:17 / /media/my\\040disk\\011\\134040 rw - vfat /dev/sdb1 rw\n"
			    "24 21 8:18 / /windows rw - fuseblk /dev/sdb2 rw\n"
			    "25 21 0:40 / /net rw - nfs4 server:/ rw\n"
			    "26 21 0:41 / /proc rw - proc proc rw\n"
			    "27 21 0:42 / /run rw - tmpfs  rw\n"
			    "28 27 0:43 / /run rw - tmpfs tmpfs rw\n"
			    "29 21 253:0 / /cluster rw - gfs2 /dev/dm-0 rw\n"
			    "30 21 259:1048575 / /big rw - xfs /dev/nvme0n1 rw\n"
			    "not a mount\n";

static struct mounts parsed(void)
{
	struct mounts mounts = { 0 };

	ck_assert_int_eq(mounts_parse(&mounts, strdup(table)), 0);
	return mounts;
}

TEST(file_systems_are_sorted_into_kinds)
{
	static const struct {
		unsigned high, low;
		enum volume_kind kind;
	} expected[] = {
		{ 8, 1, VOLUME_EXT },	   { 0, 30, VOLUME_BTRFS },    { 8, 17, VOLUME_LOCAL },
		{ 8, 18, VOLUME_FOREIGN }, { 0, 40, VOLUME_FOREIGN },  { 0, 41, VOLUME_FOREIGN },
		{ 0, 42, VOLUME_TMPFS },   { 253, 0, VOLUME_FOREIGN }, { 259, 1048575, VOLUME_XFS },
	};
	struct mounts mounts = parsed();

	for (size_t i = 0; i < ARRAY_SIZE(expected); i++)
		ck_assert_int_eq(
			mounts_volume(&mounts, makedev(expected[i].high, expected[i].low))->kind,
			expected[i].kind);
	ck_assert_uint_eq(mounts.all.count, 11);
	ck_assert_ptr_null(mounts_volume(&mounts, makedev(8, 2)));
	mounts_clear(&mounts);
}

TEST(the_widest_mount_comes_first)
{
	struct mounts mounts = parsed();
	const struct volume *root = mounts_volume(&mounts, makedev(8, 1));

	ck_assert_uint_eq(root->mount_count, 2);
	ck_assert_str_eq(root->mounts[0].point, "/");
	ck_assert_str_eq(root->mounts[1].root, "/srv");
	ck_assert(volume_is_whole(root) && volume_is_mounted_at(root, "/bound"));
	ck_assert(!volume_is_whole(mounts_volume(&mounts, makedev(0, 30))));
	mounts_clear(&mounts);
}

TEST(a_path_belongs_to_the_topmost_mount_above_it)
{
	struct mounts mounts = parsed();

	ck_assert_int_eq(mounts_holding(&mounts, "/home/me/file")->id, 22);
	ck_assert_int_eq(mounts_holding(&mounts, "/home")->id, 22);
	ck_assert_int_eq(mounts_holding(&mounts, "/homework")->id, 21);
	ck_assert_int_eq(mounts_holding(&mounts, "/run/lock")->id, 28);
	ck_assert_int_eq(mounts_holding(&mounts, "/media/my disk\t\\040/x")->id, 23);
	mounts_clear(&mounts);
}

TEST(a_damaged_line_costs_only_itself)
{
	uint64_t seed = 1;

	for (int round = 0; round < 2000; round++) {
		struct mounts mounts = { 0 };
		char *text = strdup(table);

		text[test_random(&seed) % strlen(table)] = " \\-:/07x"[test_random(&seed) % 8];
		if (mounts_parse(&mounts, text) < 0 || mounts.all.count < 10)
			ck_abort_msg("round %d left %zu mounts", round, mounts.all.count);
		mounts_clear(&mounts);
	}
}

TEST(paths_are_tidied_joined_and_compared)
{
	static const char *const pairs[][2] = { { "/", "/" },
						{ "///", "/" },
						{ "//a///b//", "/a/b" } };

	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		char *path = test_format("%s", pairs[i][0]);

		path_tidy(path);
		ck_assert_str_eq(path, pairs[i][1]);
	}
	ck_assert_str_eq(test_keep(path_join("/", "a")), "/a");
	ck_assert_str_eq(test_keep(path_join("/a", "b")), "/a/b");
	ck_assert(path_is_under("/a", "/") && path_is_under("/a/b", "/a") &&
		  path_is_under("/a", "/a"));
	ck_assert(!path_is_under("/ab", "/a") && !path_is_under("/", "/a"));
}
