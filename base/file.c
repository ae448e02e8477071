#include "base/file.h"

#include <errno.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/libc.h"
#include "base/macros.h"

ssize_t file_read_into(int dir_fd, const char *path, char *text, size_t size)
{
	AUTO_FD int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
	size_t used = 0;

	text[0] = '\0';
	if (fd < 0)
		return -errno;
	while (used + 1 < size) {
		ssize_t got = TEMP_FAILURE_RETRY(read(fd, text + used, size - 1 - used));

		if (got < 0)
			return -errno;
		if (got == 0)
			break;
		used += got;
		text[used] = '\0';
	}
	return used;
}

ssize_t file_read_all(int fd, size_t limit, char **text)
{
	AUTO_FREE char *data = NULL;
	size_t capacity = 0;
	size_t used = 0;

	for (;;) {
		if (capacity - used < 2 && !array_grow(&data, &capacity, used + 4 * KIB, 1))
			return -ENOMEM;
		ssize_t got = TEMP_FAILURE_RETRY(read(fd, data + used, capacity - used - 1));
		if (got < 0)
			return -errno;
		if (got == 0)
			break;
		used += got;
		if (used > limit)
			return -EFBIG;
	}
	data[used] = '\0';
	*text = TAKE(data);
	return used;
}

ssize_t file_read(int dir_fd, const char *path, size_t limit, char **text)
{
	AUTO_FD int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? -errno : file_read_all(fd, limit, text);
}

int file_write_all(int fd, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t wrote =
			TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));

		if (wrote < 0)
			return -errno;
		done += wrote;
	}
	return 0;
}

const char *file_temporary_directory(void)
{
	const char *path = getenv("TMPDIR");

	return path && *path ? path : P_tmpdir;
}

const char *file_name_of(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}
