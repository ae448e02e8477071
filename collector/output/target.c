#include "collector/output/target.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/cleanup.h"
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
	if (size >= sizeof(target->path) - NAME_MAX || strlen(basename(target->path)) > NAME_MAX)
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
	} else if (errno != ENOENT || !*basename(target->path)) {
		return error_set(err, errno, "write %s", path);
	}
	if (target->is_direct)
		return 0;

	/* Only trying tells. Nothing stays behind, should the recording be killed. */
	int result = target_open(target, err);
	target_close(target, false);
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
	AUTO_FREE char *path = strndup(target->path, basename(target->path) - target->path);
	const char *user = getenv("SUDO_UID");
	struct stat directory;

	if (!user || !path || stat(path, &directory) < 0 ||
	    directory.st_uid != strtoul(user, NULL, 10))
		return 0;
	return fchown(target->fd, directory.st_uid, directory.st_gid);
}

int target_open(struct target *target, struct error *err)
{
	if (target->fd >= 0)
		return 0;

	int directory_size = basename(target->path) - target->path;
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
	if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0)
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

int target_complete(struct target *target, struct error *err)
{
	if (*target->temporary && fdatasync(target->fd) < 0)
		return error_set(err, errno, "write %s", target->path);
	return target_publish(target, err);
}

static void keep_partial(struct target *target)
{
	char partial[PATH_MAX + sizeof(TARGET_PARTIAL_SUFFIX)];

	snprintf(partial, sizeof(partial), "%s" TARGET_PARTIAL_SUFFIX, target->path);
	const char *kept = rename(target->temporary, partial) == 0 ? partial : target->temporary;
	snprintf(target->path, sizeof(target->path), "%.*s", PATH_MAX - 1, kept);
}

void target_close(struct target *target, bool keep)
{
	struct stat status;

	if (*target->temporary && keep && fstat(target->fd, &status) == 0 && status.st_size > 0)
		keep_partial(target);
	else if (*target->temporary)
		unlink(target->temporary);
	*target->temporary = '\0';
	fd_cleanup(&target->fd);
}
