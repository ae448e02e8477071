#include "base/private_dir.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/cleanup.h"

static const struct {
	const char *variable, *standard;
} places[] = {
	[PRIVATE_DIR_RUNTIME] = { "TRACETAP_RUNTIME_DIR", "/run/tracetap" },
	[PRIVATE_DIR_STATE] = { "TRACETAP_STATE_DIR", "/var/lib/tracetap" },
};

bool private_dir_is_named(enum private_dir which)
{
	const char *path = getenv(places[which].variable);

	return path && *path;
}

const char *private_dir_path(enum private_dir which)
{
	return private_dir_is_named(which) ? getenv(places[which].variable)
					   : places[which].standard;
}

int private_dir_open(enum private_dir which, struct error *err)
{
	const char *path = private_dir_path(which);
	struct stat status;

	if (mkdir(path, 0700) < 0 && errno != EEXIST)
		return error_set(err, errno, "create %s (%s names another place)", path,
				 places[which].variable);

	AUTO_FD int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &status) < 0)
		return error_set(err, errno, "open %s", path);
	if (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)))
		return error_say(err, EPERM,
				 "%s must belong to uid %u and be writable by no one else", path,
				 geteuid());
	return fd_take(&fd);
}
