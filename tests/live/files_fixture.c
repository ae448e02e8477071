#include "tests/live/files_fixture.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

void files_need_kernel(void)
{
	static bool has_namespace;

	if (!has_namespace)
		test_need_kernel();
	has_namespace = true;
}

void files_mount(const char *type, const char *point)
{
	static int count;
	const char *image = test_format("image%d", count++);

	files_need_kernel();
	mkdir(point, 0755);
	if (strcmp(type, "tmpfs") == 0) {
		ck_assert_int_eq(mount("files", point, "tmpfs", 0, NULL), 0);
		return;
	}
	test_need_program(test_format("mkfs.%s", type));
	/* A guest has no udev to load these on demand. */
	if (getenv("TEST_IN_GUEST"))
		shell("busybox modprobe -a loop overlay");
	shell_ok("truncate -s 320M %s && mkfs.%s -q %s", image, type, image);

	struct outcome mounted = shell("mount -t %s -o loop %s '%s'", type, image, point);
	if (mounted.status != 0)
		test_skip("cannot mount an image: %s", mounted.err);
}

void files_need_fanotify(const char *point)
{
	struct statvfs status;

	ck_assert_int_eq(statvfs(point, &status), 0);
	if (!status.f_fsid)
		test_skip("fanotify cannot watch a tmpfs before Linux 5.13");
}

void files_forget_names(const char *point)
{
	ck_assert_msg(mount("none", point, "none", MS_REMOUNT, NULL) == 0, "%s", strerror(errno));
}

int files_use_and_hold(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
	ck_assert_msg(fd >= 0 && flock(fd, LOCK_SH) == 0, "%s: %s", path, strerror(errno));
	return fd;
}

void files_use(const char *path)
{
	close(files_use_and_hold(path));
}

void files_use_many(const char *prefix, int count)
{
	char path[PATH_MAX];

	for (int i = 0; i < count; i++) {
		snprintf(path, sizeof(path), "%s%d", prefix, i);
		files_use(path);
	}
}

const char *files_config(const char *ftrace_settings, const char *inode_settings)
{
	return test_format(
		"data_sources { config { name: 'linux.ftrace' ftrace_config {"
		" ftrace_events: 'filelock/flock_lock_inode' tids_to_trace: %d %s } } }\n"
		"data_sources { config { name: 'linux.inode_file_map'"
		" inode_file_config { %s } } }\n",
		getpid(), ftrace_settings, inode_settings);
}

struct job files_record(const char *ftrace_settings, const char *inode_settings)
{
	return recording_start_config(files_config(ftrace_settings, inode_settings));
}

void files_await_paths(const char *pattern, size_t count)
{
	test_wait_until((shell_ok("tracetap snapshot -o snapshot.pftrace"),
			 count_paths(trace_load("snapshot.pftrace"), pattern) == count));
}

struct trace_file *files_stop(struct job *recording, const char **summary)
{
	const char *text = recording_stop(recording);

	if (summary)
		*summary = text;
	return trace_load(TRACE);
}
