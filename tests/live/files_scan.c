/* The scan. Old, closed files on a tmpfs have no other route. */
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "tests/live/files_fixture.h"

static void make_tree(const char *type)
{
	files_mount(type, "disk");
	shell_ok("cd disk && mkdir -p a/b/c x/y && touch a/b/c/file x/y/file");
}

static int watch_reads(const char *directory)
{
	int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

	ck_assert_int_ge(inotify_add_watch(fd, directory, IN_ACCESS), 0);
	return fd;
}

static bool was_read(int watch)
{
	char events[4096];

	return read(watch, events, sizeof(events)) > 0;
}

TEST_LOOP(the_pass_at_stop_finds_files_that_the_kernel_has_forgotten, 3)
{
	const char *type = (const char *[]){ "ext4", "xfs", "tmpfs" }[_i];
	const char *summary;

	make_tree(type);
	shell_ok("cd disk && ln -s . self && ln -s loop loop && ln -s .. a/up && mkfifo a/pipe && "
		 "touch -a -d 2001-02-03 a/b");
	struct job recording = files_record(AT_STOP, "");
	int watch = watch_reads("disk/a/b");
	files_use("disk/a/b/c/file");
	files_use("disk/x/y/file");
	files_forget_names("disk");
	struct trace_file *trace = files_stop(&recording, &summary);

	ck_assert(was_read(watch));
	assert_named(trace, "disk/a/b/c/file");
	assert_named(trace, "disk/x/y/file");
	assert_contains(summary, "inodes: 2 named, 0 unresolved");
	assert_contains(shell_ok("stat -c %%x disk/a/b"), "2001-02-03");
}

TEST(do_not_scan_reads_no_directory)
{
	const char *summary;

	make_tree("tmpfs");
	files_need_fanotify("disk");
	int top = watch_reads("disk");
	int near = watch_reads("disk/a/b/c");
	struct job recording = files_record(AT_ONCE, "do_not_scan: true scan_delay_ms: 1");
	files_use("disk/a/b/c/new");
	files_use("disk/a/b/c/file");
	files_stop(&recording, &summary);

	ck_assert(!was_read(top) && !was_read(near));
	assert_contains(summary, "inodes: 1 named, 1 unresolved (not scanned for: 1)");
}

TEST(the_neighbours_of_a_named_file_need_no_walk)
{
	make_tree("tmpfs");
	files_need_fanotify("disk");
	int top = watch_reads("disk");
	struct job recording = files_record(AT_STOP, "");
	files_use("disk/a/b/c/new");
	files_use("disk/a/b/c/file");

	assert_named(files_stop(&recording, NULL), "disk/a/b/c/file");
	ck_assert(!was_read(top));
}

static bool has_streamed(const char *path)
{
	return shell("grep -qaF '%s' " TRACE, here(path)).status == 0;
}

/* Only the least time is checked, which holds on any machine. */
TEST_LOOP(the_scan_keeps_its_pace, 2)
{
	static const char *const paces[] = {
		"scan_delay_ms: 1500", "scan_delay_ms: 1 scan_batch_size: 2 scan_interval_ms: 300"
	};

	files_mount("tmpfs", "disk");
	shell_ok("mkdir -p disk/a/b/c && touch disk/a/b/c/file"); /* 12 entries with the dots */
	struct job recording = recording_start_config(
		test_format("%s write_into_file: true file_write_period_ms: 100",
			    files_config(AT_ONCE, paces[_i])));
	uint64_t used_ns = clock_boot_ns();
	files_use("disk/a/b/c/file");

	test_wait_until(has_streamed("disk/a/b/c/file"));
	ck_assert_uint_ge(clock_boot_ns() - used_ns, 1500 * NS_PER_MS);
	assert_named(files_stop(&recording, NULL), "disk/a/b/c/file");
}

TEST(scan_mount_points_leaves_other_file_systems_out)
{
	const char *summary;

	make_tree("tmpfs");
	files_mount("tmpfs", "other");
	struct job recording =
		files_record(AT_STOP, test_format("scan_mount_points: '%s'", here("disk/")));
	files_use("disk/x/y/file");
	files_use("other/file");

	assert_named(files_stop(&recording, &summary), "disk/x/y/file");
	assert_contains(summary, "inodes: 1 named, 1 unresolved (outside scan_mount_points: 1)");
}

TEST(mount_point_mapping_scans_only_its_roots)
{
	const char *summary;

	make_tree("tmpfs");
	int elsewhere = watch_reads("disk/x");
	struct job recording = files_record(
		AT_STOP,
		test_format(
			"mount_point_mapping { mountpoint: '%s' scan_roots: ['%s', '%s', '/'] }",
			here("disk"), here("disk/a"), here("disk/typo")));
	files_use("disk/a/b/c/file");
	files_use("disk/x/y/file");

	assert_named(files_stop(&recording, &summary), "disk/a/b/c/file");
	ck_assert(!was_read(elsewhere));
	assert_contains(summary, "inodes: 1 named, 1 unresolved (not found by a scan: 1)");
	assert_contains(summary, "disk/typo' for '");
	assert_contains(summary, "it is on another file system");
}

TEST(the_scan_stays_out_of_other_mounts)
{
	const char *summary;

	make_tree("tmpfs");
	struct job recording = files_record(AT_STOP, "");
	files_use("disk/x/y/file");
	files_mount("tmpfs", "disk/x");
	shell_ok("cd disk/x && touch $(seq 20) && mkdir ../proc && mount -t proc proc ../proc");
	int covering = watch_reads("disk/x");
	int pseudo = watch_reads("disk/proc/sys");

	/* The covering mount has a file of the same number. */
	ck_assert_uint_eq(count_paths(files_stop(&recording, &summary), "*"), 0);
	ck_assert(!was_read(covering) && !was_read(pseudo));
	assert_contains(summary, "inodes: 0 named, 1 unresolved (not found by a scan: 1)");
}

TEST(a_pseudo_file_system_is_not_scanned)
{
	const char *summary;

	test_need_kernel();
	struct job recording = files_record(AT_STOP, "");
	files_use("/proc/version");
	files_stop(&recording, &summary);
	assert_contains(summary, "inodes: 0 named, 1 unresolved (not scanned for: 1)");
}

static struct job mount_fuse(void)
{
	make_tree("tmpfs");
	test_need_program("bindfs");
	if (access("/dev/fuse", W_OK) < 0)
		test_skip("no /dev/fuse");
	mkdir("fuse", 0755);

	struct job server = job_start("bindfs -f disk fuse");
	test_wait_until(access("fuse/a", F_OK) == 0);
	return server;
}

static void unmount_fuse(struct job *server)
{
	kill(server->pid, SIGKILL);
	job_wait(server);
	shell_ok("umount -l fuse");
}

TEST_LOOP(fuse_is_scanned_only_if_it_is_listed, 2)
{
	bool is_listed = _i;
	const char *summary;
	struct job server = mount_fuse();
	int watch = watch_reads("fuse");
	struct job recording = files_record(
		AT_STOP, is_listed ? test_format("scan_mount_points: '%s'", here("fuse")) : "");

	files_use("fuse/x/y/file");
	struct trace_file *trace = files_stop(&recording, &summary);

	ck_assert_int_eq(was_read(watch), is_listed);
	if (is_listed)
		assert_named(trace, "fuse/x/y/file");
	else
		assert_contains(summary, "1 unresolved (not scanned for: 1)");
	unmount_fuse(&server);
}

TEST(a_file_system_that_hangs_does_not_keep_the_trace_back)
{
	struct job server = mount_fuse();
	struct job recording = files_record(AT_STOP, test_format("scan_mount_points: ['%s', '%s']",
								 here("fuse"), here("disk")));

	files_use("fuse/x/y/file");
	files_use("disk/new");
	kill(server.pid, SIGSTOP);
	kill(recording.pid, SIGTERM);
	test_wait_until(access(TRACE, F_OK) == 0);
	unmount_fuse(&server);
	struct outcome outcome = job_wait(&recording);

	ck_assert_int_eq(outcome.status, 0);
	assert_named(trace_load(TRACE), "disk/new");
	assert_contains(outcome.err, "a file system did not answer in time");
	assert_contains(outcome.err, "1 unresolved (not found in time: 1)");
}

TEST(a_path_may_be_longer_than_path_max)
{
	const char *path = here("disk");
	const char *name = test_format("%0200d", 0);

	files_mount("tmpfs", "disk");
	int fd = open("disk", O_RDONLY | O_CLOEXEC);
	for (int depth = 0; depth < 45; depth++) {
		int parent = fd;

		ck_assert_int_eq(mkdirat(parent, name, 0755), 0);
		fd = openat(parent, name, O_RDONLY | O_CLOEXEC);
		close(parent);
		path = test_format("%s/%s", path, name);
	}
	struct job recording = files_record(AT_STOP, "");
	flock(fd, LOCK_SH);
	close(fd);

	ck_assert_uint_gt(strlen(path), PATH_MAX);
	files_await_paths(path, 1);
	ck_assert_uint_eq(count_paths(files_stop(&recording, NULL), path), 1);
}

TEST(files_are_found_in_a_tree_that_keeps_changing)
{
	make_tree("tmpfs");
	files_need_fanotify("disk");
	shell_ok("cd disk && mkdir $(seq 50) && for d in $(seq 50); do : >$d/0; done");
	struct job churn = job_start("sh -c 'cd disk; while :; do for d in $(seq 50); do "
				     "mkdir -p $d/t/u n$d; mv $d/t n$d/t; rm -r n$d; done; done'");
	struct job recording =
		files_record(AT_ONCE, "scan_delay_ms: 1 scan_interval_ms: 1 scan_batch_size: 3");

	for (int i = 1; i <= 50; i++) {
		files_use(test_format("disk/%d/0", i));
		usleep(10 * 1000); /* so that some join a walk that has passed them */
	}
	struct trace_file *trace = files_stop(&recording, NULL);
	kill(-churn.pid, SIGKILL);
	job_wait(&churn);

	for (int i = 1; i <= 50; i++)
		assert_named(trace, test_format("disk/%d/0", i));
}

/* The scan reads directories and the stream writes the trace, and ext4 tells of both. */
TEST(the_recorder_s_own_io_starts_no_scan)
{
	make_tree("ext4");
	shell_ok("mkdir -p disk/out $(seq -f disk/unused%%g 200)");
	files_forget_names("disk");
	test_write_file(
		"config.pbtxt",
		test_format(
			"buffers { size_kb: 65536 } write_into_file: true file_write_period_ms: "
			"100 "
			"data_sources { config { name: 'linux.ftrace' ftrace_config { " AT_ONCE
			" ftrace_events: ['flock_lock_inode', 'ext4_es_lookup_extent_enter', "
			"'ext4_da_write_begin'] } } }"
			"data_sources { config { name: 'linux.inode_file_map' inode_file_config {"
			" scan_mount_points: '%s' scan_delay_ms: 1 } } }",
			here("disk")));
	int watch = watch_reads("disk/unused7");
	struct job recording = recording_start("-c config.pbtxt -o disk/out/" TRACE);
	shell_ok("tracetap flush %d && tracetap flush %d", recording.pid, recording.pid);
	ck_assert(!was_read(watch));

	/* A file that cannot be found has the whole disk scanned. */
	int covered = open("disk/x/y/file", O_RDONLY | O_CLOEXEC);
	files_mount("tmpfs", "disk/x");
	recording_pause(&recording); /* or it might find the file among those that flock holds */
	shell_ok("flock -s /proc/%d/fd/%d true", getpid(), covered);
	kill(recording.pid, SIGCONT);
	test_wait_until(was_read(watch));
	shell_ok("tracetap flush %d", recording.pid);
	recording_stop(&recording);

	ck_assert_uint_eq(count_paths(trace_load("disk/out/" TRACE), "*/unused*"), 0);
}
