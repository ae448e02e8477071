/* The routes to a path that need no scan, on each kind of file system. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/fanotify.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/linux_release.h"
#include "inode/notify.h"
#include "tests/live/files_fixture.h"

#define NO_SCAN "do_not_scan: true "

static const char *const types[] = { "ext4", "xfs", "btrfs", "tmpfs" };

/* With the device that events give, which stat() does not on btrfs. */
static struct inode_key event_key(const char *path)
{
	unsigned high;
	unsigned low;
	const char *device = shell_ok("findmnt -nro MAJ:MIN -T '%s'", path);

	ck_assert_int_eq(sscanf(device, "%u:%u", &high, &low), 2);
	return (struct inode_key){ makedev(high, low), key_of(path).inode };
}

TEST_LOOP(two_hundred_synced_files_are_named_with_an_empty_config, 3)
{
	static const char *const events[] = { "ext4/ext4_sync_file_enter", "xfs/xfs_file_fsync",
					      "btrfs/btrfs_sync_file*" };
	const char *summary;

	files_mount(types[_i], "disk");
	shell_ok("mkdir -p disk/a/b");
	struct job recording = recording_start_config(
		test_format("data_sources { config { name: 'linux.ftrace' ftrace_config {"
			    " ftrace_events: '%s' tids_to_trace: %d } } }"
			    "data_sources { config { name: 'linux.inode_file_map' } }",
			    events[_i], getpid()));
	for (int i = 0; i < 200; i++) {
		int fd = creat(test_format("disk/a/b/%d", i), 0644);

		ck_assert(write(fd, "x", 1) == 1 && fsync(fd) == 0 && close(fd) == 0);
	}
	struct trace_file *trace = files_stop(&recording, &summary);

	for (int i = 0; i < 200; i++) {
		const char *path = test_format("disk/a/b/%d", i);
		struct inode_key key = key_of(path);

		key.device =
			strcmp(types[_i], "btrfs") == 0 ? 0 : key.device; /* as in its events */
		assert_contains(paths_of(trace, key), test_format("%s\n", here(path)));
	}
	/* Where ext4 declares the parent as an ino_t, the directory is named too. */
	ck_assert_msg(strstr(summary, "inodes: 200 named, 0 unresolved") ||
			      strstr(summary, "inodes: 201 named, 0 unresolved"),
		      "%s", summary);
	assert_lacks(summary, "warning");
	trace_assert_imports_cleanly(TRACE);
}

TEST_LOOP(old_closed_files_are_named_without_a_scan, 3)
{
	files_mount(types[_i], "disk");
	shell_ok("mkdir -p disk/a/b && touch disk/a/b/file");
	struct job recording = files_record(AT_STOP, NO_SCAN);
	files_use("disk/a/b/file");
	files_use("disk/a");
	files_use("disk");
	struct trace_file *trace = files_stop(&recording, NULL);

	assert_paths(trace, event_key("disk/a/b/file"), "disk/a/b/file");
	assert_paths(trace, event_key("disk/a"), "disk/a");
	assert_paths(trace, event_key("disk"), "disk");
}

TEST(packets_give_the_type_and_the_mount_points)
{
	int checked = 0;

	files_mount("tmpfs", "a disk");
	struct job recording = files_record(AT_STOP, "");
	shell_ok("mkdir 'a disk/folder'");
	files_use("a disk/folder");
	files_use("a disk/file");
	struct trace_file *trace = files_stop(&recording, NULL);

	TRACE_FOR_EACH(packet, trace) {
		const InodeFileMap *map = packet->inode_file_map;

		for (size_t i = 0; map && i < map->n_entries; i++, checked++) {
			ck_assert_uint_eq(map->n_mount_points, 1);
			ck_assert_str_eq(map->mount_points[0], here("a disk"));
			ck_assert_int_eq(map->entries[i]->type,
					 strstr(map->entries[i]->paths[0], "/folder")
						 ? INODE_FILE_MAP__ENTRY__TYPE__DIRECTORY
						 : INODE_FILE_MAP__ENTRY__TYPE__FILE);
		}
	}
	ck_assert_int_eq(checked, 2);
}

TEST(open_files_mappings_and_the_working_directory_are_named)
{
	const char *summary;

	files_mount("tmpfs", "disk");
	shell_ok("cd disk && mkdir cwd && touch open mapped closed unlinked 'really (deleted)'");
	struct inode_key unlinked = key_of("disk/unlinked");
	int unlinked_fd = open("disk/unlinked", O_RDONLY | O_CLOEXEC);
	unlink("disk/unlinked");

	struct job recording = files_record(AT_STOP, NO_SCAN);
	files_use_and_hold("disk/open");
	files_use_and_hold("disk/really (deleted)");
	files_use(test_format("/proc/self/fd/%d", unlinked_fd));
	files_use("disk/closed");
	files_use("disk/cwd");
	int fd = files_use_and_hold("disk/mapped");
	ck_assert_ptr_ne(mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0), MAP_FAILED);
	close(fd);
	ck_assert_int_eq(chdir("disk/cwd"), 0);
	summary = recording_stop(&recording);
	ck_assert_int_eq(chdir("../.."), 0);
	struct trace_file *trace = trace_load(TRACE);

	assert_named(trace, "disk/open");
	assert_named(trace, "disk/really (deleted)");
	assert_named(trace, "disk/mapped");
	assert_named(trace, "disk/cwd");
	assert_paths(trace, unlinked, "disk/unlinked");
	assert_contains(summary, "inodes: 5 named, 1 unresolved (not scanned for: 1)");
}

TEST_LOOP(temporary_files_are_named_though_they_share_inode_numbers, 4)
{
	const char *summary;

	files_mount(types[_i], "disk");
	files_need_fanotify("disk");
	struct job recording = files_record(AT_STOP, NO_SCAN);
	for (int i = 0; i < 300; i++) {
		const char *path = test_format("disk/temporary%d", i);

		files_use(path);
		unlink(path);
	}
	ck_assert_uint_eq(count_paths(files_stop(&recording, &summary), here("disk/temporary*")),
			  300);
	assert_contains(summary, " 0 unresolved");
}

TEST_LOOP(files_of_a_deleted_tree_are_named, 4)
{
	files_mount(types[_i], "disk");
	files_need_fanotify("disk");
	shell_ok("mkdir -p disk/old/er && touch disk/old/er/file");
	struct job recording = files_record(AT_STOP, NO_SCAN);
	shell_ok("mkdir -p disk/new/er");
	files_use("disk/old/er/file");
	files_use("disk/new/er/file");
	struct inode_key old = event_key("disk/old/er/file");
	struct inode_key new = event_key("disk/new/er/file");
	shell_ok("rm -r disk/old disk/new");
	struct trace_file *trace = files_stop(&recording, NULL);

	assert_paths(trace, old, "disk/old/er/file");
	assert_paths(trace, new, "disk/new/er/file");
}

TEST(a_renamed_file_has_both_names_in_order)
{
	files_mount("ext4", "disk");
	struct job recording = files_record(AT_STOP, NO_SCAN);
	files_use("disk/draft");
	ck_assert_int_eq(rename("disk/draft", "disk/final"), 0);
	struct trace_file *trace = files_stop(&recording, NULL);

	ck_assert_str_eq(paths_of(trace, key_of("disk/final")),
			 test_format("%s\n%s\n", here("disk/draft"), here("disk/final")));
}

TEST(a_number_that_goes_to_another_file_is_named_again)
{
	files_mount("ext4", "disk");
	shell_ok("touch disk/first");
	struct job recording = files_record(AT_ONCE, NO_SCAN);
	struct inode_key key = key_of("disk/first");
	files_use("disk/first");
	shell_ok("tracetap flush %d && rm disk/first && touch disk/second", recording.pid);
	ck_assert_uint_eq(key_of("disk/second").inode, key.inode);
	files_use("disk/second");

	ck_assert_str_eq(paths_of(files_stop(&recording, NULL), key),
			 test_format("%s\n%s\n", here("disk/first"), here("disk/second")));
}

static const char *last_path;

static void keep_path(struct inode_sink *sink, struct inode_key key, const char *path, mode_t mode)
{
	(void)sink, (void)key, (void)mode;
	last_path = test_format("%s", path);
}

TEST(the_fanotify_event_of_older_kernels_names_a_deleted_file)
{
	struct inode_sink sink = { .named = keep_path };
	struct mounts mounts = { 0 };
	struct history history;
	struct notify notify;

	files_mount("tmpfs", "disk");
	files_need_fanotify("disk");
	ck_assert_int_eq(mounts_load(&mounts), 0);
	struct volume *volume = mounts_volume(&mounts, key_of("disk").device);
	history_init(&history);
	notify_open(&notify);
	notify.mask = FAN_CLOSE_WRITE;
	notify_watch(&notify, volume);
	test_write_file("disk/temporary", "");
	struct inode_question question = { key_of("disk/temporary") };
	unlink("disk/temporary");

	ck_assert(notify_read(&notify, &history));
	ck_assert_int_eq(history_find(&history, volume, &question, &sink), HISTORY_NAMED);
	ck_assert_str_eq(last_path, here("disk/temporary"));
	notify_close(&notify);
	history_clear(&history);
	mounts_clear(&mounts);
}

TEST(a_file_that_never_had_a_name_is_counted)
{
	const char *summary;

	files_mount("xfs", "disk");
	struct job recording = files_record(AT_STOP, "");
	int fd = open("disk", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	files_use(test_format("/proc/self/fd/%d", fd));
	close(fd);

	ck_assert_uint_eq(count_paths(files_stop(&recording, &summary), "*"), 0);
	assert_contains(summary, "inodes: 0 named, 1 unresolved (");
}

TEST_LOOP(a_file_with_hard_links_gets_one_that_stands, 4)
{
	files_mount(types[_i], "disk");
	shell_ok("cd disk && mkdir a b && touch gone && ln gone a/link && ln gone b/link && rm "
		 "gone");
	struct job recording = files_record(AT_STOP, "");
	files_use("disk/a/link");
	const char *paths = paths_of(files_stop(&recording, NULL), event_key("disk/a/link"));

	assert_contains(paths, "/link\n");
	assert_lacks(paths, "gone");
}

/* perf, ccache and package managers keep hard links to files that programs know by other names. */
TEST_LOOP(the_hard_link_that_was_used_comes_last, 2)
{
	bool is_still_open = _i;

	files_mount("ext4", "disk");
	shell_ok("cd disk && mkdir lib cache && touch lib/libc lib/libm && ln lib/libc cache/elf");
	struct job recording = files_record(AT_STOP, "");
	if (is_still_open) {
		files_use_and_hold("disk/lib/libc");
	} else {
		files_use("disk/lib/libc");
		files_use("disk/lib/libm");
	}

	ck_assert_str_eq(paths_of(files_stop(&recording, NULL), key_of("disk/lib/libc")),
			 test_format("%s\n%s\n", here("disk/cache/elf"), here("disk/lib/libc")));
}

TEST_LOOP(bind_mounts_give_a_path_that_can_be_opened, 4)
{
	files_mount(types[_i], "disk");
	shell_ok("mkdir -p disk/part/sub 'bound here' && touch disk/part/sub/old disk/outside && "
		 "mount --bind disk/part 'bound here'");
	struct job recording = files_record(AT_STOP, "");
	files_use("bound here/sub/old");
	assert_paths(files_stop(&recording, NULL), event_key("bound here/sub/old"),
		     "disk/part/sub/old");

	/* Now only the part is in sight. */
	const char *summary;
	int outside = open("disk/outside", O_PATH | O_CLOEXEC);
	shell_ok("umount -l disk");
	recording = files_record(AT_STOP, "");
	files_use("bound here/sub/old");
	files_use("bound here/sub/new");
	files_use(test_format("/proc/self/fd/%d", outside));
	close(outside);
	struct trace_file *trace = files_stop(&recording, &summary);

	assert_paths(trace, event_key("bound here/sub/old"), "bound here/sub/old");
	assert_paths(trace, event_key("bound here/sub/new"), "bound here/sub/new");
	assert_contains(summary, "inodes: 2 named, 1 unresolved");
}

TEST(btrfs_subvolumes_are_searched_but_not_snapshots)
{
	files_mount("btrfs", "disk");
	test_need_program("btrfs");
	shell_ok("cd disk && mkdir in && btrfs subvolume create in/sub && mkdir in/sub/dir && "
		 "touch in/sub/dir/a in/sub/dir/file && btrfs subvolume snapshot -r in/sub "
		 "snapshot");
	struct job recording = files_record(AT_STOP, NO_SCAN);
	files_use("disk/in/sub/dir/file");
	files_use("disk/in/sub/dir/temporary");
	struct inode_key temporary = event_key("disk/in/sub/dir/temporary");
	unlink("disk/in/sub/dir/temporary");
	struct trace_file *trace = files_stop(&recording, NULL);

	ck_assert_uint_ne(key_of("disk/in/sub").device, temporary.device);
	assert_paths(trace, event_key("disk/in/sub/dir/file"), "disk/in/sub/dir/file");
	assert_paths(trace, temporary, "disk/in/sub/dir/temporary");
}

static void mount_overlay(void)
{
	files_mount("ext4", "disk");
	shell_ok("mkdir -p disk/lower/dir disk/upper disk/work merged && touch disk/hosts hosts && "
		 "echo text >disk/lower/dir/old");
	if (shell("mount -t overlay -o lowerdir=disk/lower,upperdir=disk/upper,workdir=disk/work "
		  "overlay merged")
		    .status != 0)
		test_skip("no overlayfs");
}

/* Not its _enter twin, in which older kernels name the overlay's file. */
#define SYNCS "ftrace_events: 'ext4/ext4_sync_file_exit' "

/* Events of ext4 name the file below. It is closed unless `holds`. */
static struct inode_key write_through_overlay(const char *path, bool holds)
{
	int fd = creat(path, 0644);

	ck_assert(write(fd, "x", 1) == 1 && fsync(fd) == 0);
	if (!holds)
		close(fd);
	return key_of(path);
}

TEST(an_overlay_and_its_layers_each_have_their_paths)
{
	mount_overlay();
	struct job recording = files_record(AT_STOP SYNCS, "");
	files_use("merged/dir/old");
	write_through_overlay("merged/dir/new", false);
	struct trace_file *trace = files_stop(&recording, NULL);

	assert_paths(trace, event_key("merged/dir/old"), "merged/dir/old");
	assert_named(trace, "disk/upper/dir/new");
}

/* A container has one file of the disk bound into it, or else nothing. */
TEST_LOOP(an_overlay_stands_in_for_a_disk_that_is_out_of_sight, 2)
{
	bool has_bound_file = _i;

	mount_overlay();
	uint64_t device = key_of("disk").device;
	shell_ok("%s umount -l disk", has_bound_file ? "mount --bind disk/hosts hosts &&" : "");
	struct job recording = files_record(AT_STOP SYNCS, "");
	struct inode_key closed = write_through_overlay("merged/dir/closed", false);
	struct inode_key other = write_through_overlay("merged/other", !has_bound_file);
	struct trace_file *trace = files_stop(&recording, NULL);

	closed.device = other.device = device;
	assert_paths(trace, closed, "merged/dir/closed");
	assert_paths(trace, other, "merged/other");
}

TEST(a_file_system_can_come_and_go_during_the_recording)
{
	files_need_kernel();
	struct job recording = files_record(AT_STOP, NO_SCAN);
	files_mount("ext4", "disk");
	shell_ok("tracetap flush %d", recording.pid);
	files_use("disk/temporary");
	struct inode_key key = key_of("disk/temporary");
	shell_ok("rm disk/temporary && tracetap flush %d && umount disk", recording.pid);

	assert_paths(files_stop(&recording, NULL), key, "disk/temporary");
}

/* ext4 marks itself as damaged when it is asked for an inode in a table that it never wrote. */
TEST(a_device_s_next_file_system_is_not_asked_about_the_last_one_s_inodes)
{
	const char *summary;

	files_mount("ext4", "disk");
	files_use_many("disk/", 100);
	const char *device = shell_ok("printf %%s $(findmnt -nro SOURCE disk)");
	int keeps_device = open(device, O_RDONLY | O_CLOEXEC);
	ck_assert_int_ge(keeps_device, 0);
	struct job recording = files_record(AT_STOP, NO_SCAN);
	files_use("disk/99");
	test_wait_until(shell("umount disk").status == 0);
	shell_ok("mkfs.ext4 -qF %s && mount %s disk", device, device);
	close(keeps_device);
	files_stop(&recording, &summary);

	assert_contains(summary, "inodes: 0 named, 1 unresolved (not scanned for: 1)");
	ck_assert_str_eq(shell_ok("cat /sys/fs/ext4/%s/errors_count", basename(device)), "0\n");
}

TEST(a_disk_s_own_cache_is_named_by_its_device)
{
	files_mount("ext4", "disk");
	const char *device = shell_ok("printf %%s $(findmnt -nro SOURCE disk)");
	struct job recording =
		files_record("ftrace_events: 'mm_filemap_add_to_page_cache'", NO_SCAN);
	int fd = open(device, O_RDONLY | O_CLOEXEC);
	char byte;

	ck_assert_int_eq(pread(fd, &byte, 1, 300 * MIB), 1);
	if (!linux_is_since("5.11"))
		test_skip("before Linux 5.11, the events of a disk's cache do not tell which disk");
	ck_assert_uint_eq(count_paths(files_stop(&recording, NULL), device), 1);
}

TEST(odd_names_arrive_unchanged)
{
	static const char *const names[] = { "new\nline", "back\\040slash", "\xff\xfe", " ",
					     "\033[2J" };

	files_mount("tmpfs", "a\tb\\c");
	struct job recording = files_record(AT_STOP, "");
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		files_use(test_format("a\tb\\c/%s", names[i]));
	struct trace_file *trace = files_stop(&recording, NULL);

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		assert_named(trace, test_format("a\tb\\c/%s", names[i]));
	trace_assert_imports_cleanly(TRACE);
}

#define FANOTIFY_QUEUE "/proc/sys/fs/fanotify/max_queued_events"

TEST(files_whose_creation_the_kernel_did_not_report_are_scanned_for)
{
	const char *summary;

	files_mount("tmpfs", "disk");
	files_need_fanotify("disk");
	long usual = strtol(shell("cat " FANOTIFY_QUEUE).out, NULL, 10);
	long limit = usual > 0 && getenv("TEST_IN_GUEST") ? 100 : usual; /* emulation is slow */
	if (limit <= 0 || limit > 100000)
		test_skip("fanotify's queue is too long to fill");
	if (limit != usual)
		shell_ok("echo %ld >" FANOTIFY_QUEUE, limit);
	struct job recording = files_record(AT_STOP, "");
	if (limit != usual)
		shell_ok("echo %ld >" FANOTIFY_QUEUE, usual);
	recording_pause(&recording);
	files_use_many("disk/", (int)limit + 100);
	kill(recording.pid, SIGCONT);

	files_await_paths(here("disk/*"), limit + 100);
	ck_assert_uint_eq(count_paths(files_stop(&recording, &summary), here("disk/*")),
			  limit + 100);
	assert_contains(summary, "too fast to follow");
}
