#include "inode/path.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define UNLINKED_MARK " (deleted)"

char *path_join(const char *directory, const char *name)
{
	char *path;

	if (asprintf(&path, "%s/%s", strcmp(directory, "/") == 0 ? "" : directory, name) < 0)
		return NULL;
	return path;
}

bool path_is_under(const char *path, const char *directory)
{
	size_t size = strlen(directory);

	return strncmp(path, directory, size) == 0 &&
	       (size == 1 || path[size] == '/' || path[size] == '\0');
}

void path_tidy(char *path)
{
	char *out = path;

	for (const char *in = path; *in; in++)
		if (*in != '/' || (in[1] != '/' && (in[1] || out == path)))
			*out++ = *in;
	*out = '\0';
}

bool path_read_link(int dir_fd, const char *link, char path[PATH_MAX], bool *is_unlinked)
{
	ssize_t size = readlinkat(dir_fd, link, path, PATH_MAX);
	ssize_t bare_size = size - (ssize_t)strlen(UNLINKED_MARK);
	struct stat status;

	if (size <= 0 || size == PATH_MAX || path[0] != '/')
		return false;
	path[size] = '\0';
	/* A file may really have such a name. */
	*is_unlinked = bare_size > 0 && strcmp(path + bare_size, UNLINKED_MARK) == 0 &&
		       lstat(path, &status) < 0;
	if (*is_unlinked)
		path[bare_size] = '\0';
	return true;
}
