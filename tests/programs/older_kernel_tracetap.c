/* tracetap on a kernel that lacks the tracefs files in $HIDDEN_FILES, with spaces between them. */
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <tracefs.h>

#include "collector/commands/commands.h"

static bool is_hidden(const char *file)
{
	for (const char *at = getenv("HIDDEN_FILES") ?: ""; *(at += strspn(at, " "));) {
		size_t length = strcspn(at, " ");

		if (length == strlen(file) && strncmp(at, file, length) == 0)
			return errno = ENOENT, true;
		at += length;
	}
	return false;
}

/* These take the place of the library's own. */
#define LIBRARY(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

bool tracefs_file_exists(struct tracefs_instance *instance, const char *name)
{
	return !is_hidden(name) && LIBRARY(tracefs_file_exists)(instance, name);
}

char *tracefs_instance_file_read(struct tracefs_instance *instance, const char *file, int *psize)
{
	return is_hidden(file) ? NULL : LIBRARY(tracefs_instance_file_read)(instance, file, psize);
}

int tracefs_instance_file_write(struct tracefs_instance *instance, const char *file,
				const char *str)
{
	return is_hidden(file) ? -1 : LIBRARY(tracefs_instance_file_write)(instance, file, str);
}

int tracefs_instance_file_append(struct tracefs_instance *instance, const char *file,
				 const char *str)
{
	return is_hidden(file) ? -1 : LIBRARY(tracefs_instance_file_append)(instance, file, str);
}

int main(int argc, char **argv)
{
	return command_dispatch(argc, argv);
}
