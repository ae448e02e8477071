#include "base/directory.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/array.h"
#include "base/cleanup.h"

DIR *directory_open(int dir_fd, const char *path)
{
	AUTO_FD int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);

	if (listing)
		fd_take(&fd);
	return listing;
}

const struct dirent *directory_next(DIR *listing, const char *pattern)
{
	for (const struct dirent *entry; listing && (entry = readdir(listing));)
		if (fnmatch(pattern, entry->d_name, FNM_PERIOD) == 0)
			return entry;
	return NULL;
}

static int compare_naturally(const void *a, const void *b)
{
	return strverscmp(*(char *const *)a, *(char *const *)b);
}

void directory_visit_sorted(int dir_fd, const char *path, const char *pattern,
			    directory_visitor visit, void *context)
{
	AUTO_DIR DIR *listing = directory_open(dir_fd, path);
	ARRAY(char *) names = { 0 };

	for (const struct dirent *entry; (entry = directory_next(listing, pattern));) {
		AUTO_FREE char *name = strdup(entry->d_name);

		if (name && ARRAY_RESERVE(&names, 1))
			names.items[names.count++] = TAKE(name);
	}
	if (names.count)
		qsort(names.items, names.count, sizeof(char *), compare_naturally);
	for (size_t i = 0; i < names.count; i++) {
		visit(context, dirfd(listing), names.items[i]);
		free(names.items[i]);
	}
	free(names.items);
}

ssize_t directory_read_batch(int fd, uint64_t *batch, size_t size)
{
	return syscall(SYS_getdents64, fd, batch, size);
}
