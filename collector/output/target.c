#include "collector/output/target.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/libc.h"
#include "base/span.h"

static int set_absolute_path(struct target *target, const char *path, struct error *err)
{
	/* Absolute, because a background recording leaves its working directory. */
	AUTO_FREE char *directory = *path == '/' ? NULL : getcwd(NULL, 0);

	if (*path != '/' && !directory)
		return error_set(err, errno, "find the working directory");
	bool needs_slash = directory && strcmp(directory, "/") != 0;
	size_t size = snprintf(target->path, sizeof(target->path), "%s%s%s", directory ?: "",
			       needs_slash ? "/" : "", path);
	if (size >= sizeof(target->path) - NAME_MAX ||
	    strlen(file_name_of(target->path)) > NAME_MAX)
		return error_set(err, ENAMETOOLONG, "write %s", path);
	return 0;
}

/* The kernel follows the link, so that fs.protected_symlinks has its say. */
static int follow_link(struct target *target, const char *path, struct error *err)
{
	AUTO_FD int fd = open(path, O_PATH | O_CLOEXEC);
	char name[32];

	snprintf(name, sizeof(name), "/proc/self/fd/%d", fd);
	AUTO_FREE char *real = fd < 0 ? NULL : realpath(name, NULL);
	return real ? set_absolute_path(target, real, err) : error_set(err, errno, "open %s", path);
}

static int prepare_direct(struct target *target, int fd, const char *description, struct error *err)
{
	if (fd < 0)
		return error_set(err, errno, "open %s", description);
	target_adopt(target, fd, description);
	if (isatty(fd))
		return error_say(
			err, EINVAL,
			"%s is a terminal and a trace is binary: redirect it, or use -o FILE",
			description);
	return 0;
}

static int prepare_existing(struct target *target, const char *path, const struct stat *status,
			    struct error *err)
{
	struct stat link;

	if (S_ISREG(status->st_mode) && target->no_clobber)
		return error_say(err, EEXIST, "%s exists and may not be replaced", path);
	if (!S_ISREG(status->st_mode))
		return prepare_direct(target, open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC), path,
				      err);
	if (span_starts_with(span_of_text(path), "/dev/fd/") ||
	    span_starts_with(span_of_text(path), "/proc/") || strcmp(path, "/dev/stdout") == 0)
		return prepare_direct(target, open(path, O_WRONLY | O_APPEND | O_CLOEXEC), path,
				      err);
	if (lstat(path, &link) == 0 && S_ISLNK(link.st_mode))
		return follow_link(target, path, err);
	return 0;
}

int target_prepare(struct target *target, const char *path, bool no_clobber, struct error *err)
{
	struct stat status;

	*target = TARGET_INIT;
	target->no_clobber = no_clobber;
	if (strcmp(path, "-") == 0)
		return prepare_direct(target, fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), "stdout",
				      err);
	if (set_absolute_path(target, path, err) < 0)
		return -err->code;
	if (stat(path, &status) == 0) {
		if (prepare_existing(target, path, &status, err) < 0)
			return -err->code;
	} else if (errno != ENOENT || !*file_name_of(target->path)) {
		return error_set(err, errno, "write %s", path);
	}
	if (target->is_direct)
		return 0;

	/* Only trying tells. Nothing stays behind, should the recording be killed. */
	int result = target_open(target, err);
	struct statfs system;
	target->is_in_memory =
		fstatfs(target->fd, &system) == 0 &&
		((uint32_t)system.f_type == TMPFS_MAGIC || (uint32_t)system.f_type == RAMFS_MAGIC);
	target_close(target, false);
	target->was_tried = true;
	return result;
}

void target_adopt(struct target *target, int fd, const char *description)
{
	*target = (struct target){ .fd = fd, .is_direct = true };
	snprintf(target->path, sizeof(target->path), "%s", description);
}

/* Else the user's own browser could not open what `sudo tracetap` wrote into their directory. */
static int hand_over(const struct target *target)
{
	AUTO_FREE char *path = strndup(target->path, file_name_of(target->path) - target->path);
	const char *user = getenv("SUDO_UID");
	struct stat directory;

	if (!user || !path || stat(path, &directory) < 0 ||
	    directory.st_uid != strtoul(user, NULL, 10))
		return 0;
	return fchown(target->fd, directory.st_uid, directory.st_gid);
}

void target_make_directories(const char *path)
{
	char parent[PATH_MAX];

	for (const char *end = path; (end = strchr(end + 1, '/'));) {
		snprintf(parent, sizeof(parent), "%.*s", (int)(end - path), path);
		mkdir(parent, 0755);
	}
}

int target_open(struct target *target, struct error *err)
{
	if (target->fd >= 0)
		return 0;

	if (target->was_tried)
		target_make_directories(target->path);

	int directory_size = file_name_of(target->path) - target->path;
	snprintf(target->temporary, sizeof(target->temporary), "%.*s.tracetap-XXXXXX",
		 directory_size, target->path);
	target->fd = mkostemp(target->temporary, O_CLOEXEC);
	if (target->fd >= 0)
		return 0;
	*target->temporary = '\0';
	return error_set(err, errno, "create %s", target->path);
}

static int move(const char *from, const char *to, bool no_clobber)
{
	if (!no_clobber)
		return rename(from, to);
	if (syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0)
		return 0;
	/* NFS has no RENAME_NOREPLACE. */
	return errno == EINVAL && link(from, to) == 0 ? unlink(from) : -1;
}

int target_publish(struct target *target, struct error *err)
{
	if (!*target->temporary)
		return 0;
	hand_over(target); /* which a file system without owners may refuse */
	if (move(target->temporary, target->path, target->no_clobber) < 0)
		return error_set(err, errno, "create %s", target->path);
	*target->temporary = '\0';
	return 0;
}

void target_sync_name(const struct target *target)
{
	AUTO_FREE char *path = strndup(target->path, file_name_of(target->path) - target->path);
	AUTO_FD int fd =
		path && !target->is_direct ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;

	/* Some file systems cannot, and some directories may be written but not read. */
	if (fd >= 0)
		fsync(fd);
}

int target_check_size(struct target *target, uint64_t size, struct error *err)
{
	struct stat status;

	if (target->is_direct || fstat(target->fd, &status) < 0 || (uint64_t)status.st_size >= size)
		return 0;
	target->was_truncated = true;
	return error_say(
		err, ESTALE,
		"another program truncated %s while it was being written, so the trace is lost",
		target->path);
}

static bool names_file(const char *path, int fd)
{
	struct stat named;
	struct stat opened;

	return stat(path, &named) == 0 && fstat(fd, &opened) == 0 &&
	       named.st_dev == opened.st_dev && named.st_ino == opened.st_ino;
}

static bool has_its_name(const struct target *target)
{
	return names_file(*target->temporary ? target->temporary : target->path, target->fd);
}

/* Whoever moved a published file wants it where it is. */
static bool follow_move(struct target *target)
{
	char link[32];

	snprintf(link, sizeof(link), "/proc/self/fd/%d", target->fd);
	AUTO_FREE char *path = *target->temporary ? NULL : realpath(link, NULL);
	if (!path || !names_file(path, target->fd) || strncmp(file_name_of(path), ".nfs", 4) == 0)
		return false;
	snprintf(target->path, sizeof(target->path), "%s", path);
	return true;
}

/* A file with no name cannot be given one, so its data goes into a new one. */
static int save_again(struct target *target, struct error *err)
{
	AUTO_FD int old_fd = fd_take(&target->fd);
	off_t offset = 0;
	ssize_t copied;

	target->was_tried = true;
	int result = target_open(target, err);
	while (result == 0 && (copied = sendfile(target->fd, old_fd, &offset, 64 * MIB)))
		if (copied < 0 && errno != EINTR)
			result = error_set(err, errno, "write %s", target->path);
	if (result == 0)
		return 0;
	target_close(target, false);
	return error_wrap(err, "the file was deleted or replaced, and could not be saved again");
}

int target_complete(struct target *target, struct error *err)
{
	if (target->is_direct)
		return 0;
	if (!has_its_name(target) && !follow_move(target) && save_again(target, err) < 0)
		return -err->code;
	if (!*target->temporary)
		return 0;
	if (fdatasync(target->fd) < 0)
		return error_set(err, errno, "write %s", target->path);
	if (target_publish(target, err) < 0)
		return -err->code;
	target_sync_name(target);
	return 0;
}

static void keep_partial(struct target *target)
{
	char partial[PATH_MAX + sizeof(TARGET_PARTIAL_SUFFIX)];

	snprintf(partial, sizeof(partial), "%s" TARGET_PARTIAL_SUFFIX, target->path);
	const char *kept = rename(target->temporary, partial) == 0 ? partial : target->temporary;
	snprintf(target->path, sizeof(target->path), "%.*s", PATH_MAX - 1, kept);
}

bool target_close(struct target *target, bool keep)
{
	struct stat status;

	if (*target->temporary && keep && fstat(target->fd, &status) == 0 && status.st_size > 0)
		keep_partial(target);
	else if (*target->temporary)
		unlink(target->temporary);
	*target->temporary = '\0';

	bool is_kept = !target->is_direct && !target->was_truncated && has_its_name(target);
	fd_cleanup(&target->fd);
	return is_kept;
}
