/* Finds or mounts tracefs. Left to itself, libtracefs would mount it for everyone and for good. */
#include <linux/magic.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <tracefs.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "kernel/tracefs/tracefs.h"

#define MOUNT_POINT "/sys/kernel/tracing"
#define OLD_MOUNT_POINT "/sys/kernel/debug/tracing"

/* From linux/mount.h, which cannot be included beside every C library's sys/mount.h. */
#define MOUNT_CLOSE_ON_EXEC 1
#define MOUNT_COMMAND_CREATE 6

/* Before Linux 5.2 a mount needs a place, so it is taken away again at once. */
static int mount_briefly(void)
{
	if (mount("tracefs", MOUNT_POINT, "tracefs", 0, NULL) < 0)
		return -errno;
	int fd = open(MOUNT_POINT, O_PATH | O_CLOEXEC);
	int code = errno;
	umount2(MOUNT_POINT, MNT_DETACH);
	return fd < 0 ? -code : fd;
}

/* The mount ends with the fd. */
static int mount_unseen(void)
{
	AUTO_FD int context = (int)syscall(SYS_fsopen, "tracefs", MOUNT_CLOSE_ON_EXEC);

	if (context < 0)
		return errno == ENOSYS ? mount_briefly() : -errno;
	if (syscall(SYS_fsconfig, context, MOUNT_COMMAND_CREATE, NULL, NULL, 0) < 0)
		return -errno;
	int fd = (int)syscall(SYS_fsmount, context, MOUNT_CLOSE_ON_EXEC, 0);
	return fd < 0 ? -errno : fd;
}

static bool is_mounted_writable(void)
{
	struct statfs status;

	return statfs(MOUNT_POINT, &status) == 0 && status.f_type == TRACEFS_MAGIC &&
	       !(status.f_flags & MS_RDONLY);
}

static bool kernel_has_tracefs(void)
{
	char known[8 * KIB];

	return file_read_into(AT_FDCWD, "/proc/filesystems", known, sizeof(known)) < 0 ||
	       strstr(known, "\ttracefs\n");
}

static int check_readable(const char *path)
{
	AUTO_FD int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 ? -errno : 0;
}

static int find_mount(struct tracefs_path *path)
{
	*path = tracefs_path(MOUNT_POINT);
	if (!is_mounted_writable()) {
		int fd = mount_unseen();

		if (fd < 0)
			return fd;
		*path = tracefs_path("/proc/self/fd/%d", fd);
	}
	return check_readable(path->text);
}

static int explain_failure(int code, struct error *err)
{
	if (code == ENODEV || !kernel_has_tracefs())
		return error_say(err, ENODEV,
				 "this kernel has no tracefs; it needs CONFIG_FTRACE and "
				 "CONFIG_EVENT_TRACING");
	if (code == ENOENT)
		return error_say(err, code, "mount /proc, or tracefs on " MOUNT_POINT);
	if (code != EPERM && code != EACCES)
		return error_set(err, code, "mount tracefs");
	if (geteuid() != 0)
		return error_say(err, EPERM, "not permitted to use tracefs; run as root (sudo)");
	return error_say(err, EPERM,
			 "not permitted to use tracefs, even as root; a container needs "
			 "CAP_SYS_ADMIN, or " MOUNT_POINT " mounted writable");
}

struct tracefs_instance *tracefs_open_top(struct error *err)
{
	/* The library has one directory for the whole process. */
	static struct tracefs_instance *top;
	struct tracefs_path path;

	if (top)
		return top;
	int result = find_mount(&path);
	/* Last, because looking there makes debugfs mount tracefs for good. */
	if (result < 0 && check_readable(OLD_MOUNT_POINT) < 0)
		return explain_failure(-result, err), NULL;
	if (result < 0)
		path = tracefs_path(OLD_MOUNT_POINT);
	if (tracefs_set_tracing_dir(path.text) < 0 || !(top = tracefs_instance_alloc(NULL, NULL)))
		error_no_memory(err);
	return top;
}
