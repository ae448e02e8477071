#include "base/cgroup.h"

#include <limits.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/directory.h"
#include "base/file.h"
#include "base/macros.h"

#define MOST_LIST_BYTES (64 * MIB)

char *cgroup_find(const char *path, struct error *err)
{
	static const char *const tops[] = { "", "/sys/fs/cgroup/", "/sys/fs/cgroup/unified/",
					    "/sys/fs/cgroup/systemd/", "/sys/fs/cgroup/cpu/" };

	for (size_t i = 0; *path && i < ARRAY_SIZE(tops); i++) {
		char list[PATH_MAX];

		if (snprintf(list, sizeof(list), "%s%s/cgroup.procs", tops[i], path) >= PATH_MAX ||
		    access(list, R_OK) < 0)
			continue;
		*strrchr(list, '/') = '\0';

		char *found = realpath(list, NULL);
		if (!found)
			error_set(err, errno, "find %s", list);
		return found;
	}
	error_say(err, ENOENT,
		  "there is no cgroup '%.150s'; give a path such as /system.slice/cron.service, as "
		  "/proc/PID/cgroup shows it",
		  path);
	return NULL;
}

void cgroup_visit(const char *directory, const struct cgroup_visitor *visitor)
{
	AUTO_DIR DIR *listing = directory_open(AT_FDCWD, directory);
	AUTO_FREE char *list = NULL;

	if (!listing)
		return;
	if (visitor->cgroup)
		visitor->cgroup(visitor->context, directory);
	if (file_read(dirfd(listing), "cgroup.threads", MOST_LIST_BYTES, &list) >= 0 ||
	    file_read(dirfd(listing), "tasks", MOST_LIST_BYTES, &list) >= 0) {
		char *end = list;

		for (long tid; (tid = strtol(end, &end, 10)) > 0;)
			visitor->thread(visitor->context, (int32_t)tid);
	}
	for (const struct dirent *entry; (entry = directory_next(listing, "*"));) {
		AUTO_FREE char *below = NULL;

		if (entry->d_type == DT_DIR &&
		    asprintf(&below, "%s/%s", directory, entry->d_name) > 0)
			cgroup_visit(below, visitor);
	}
}
