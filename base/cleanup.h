/* Variables that release what they hold at the end of their scope. */
#pragma once

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static inline void fd_cleanup(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

static inline void memory_cleanup(void *pointer)
{
	free(*(void **)pointer);
}

static inline void dir_cleanup(DIR **dir)
{
	if (*dir)
		closedir(*dir);
}

static inline void file_cleanup(FILE **file)
{
	if (*file)
		fclose(*file);
}

#define AUTO(release) __attribute__((cleanup(release), unused))
#define AUTO_FD AUTO(fd_cleanup)
#define AUTO_FREE AUTO(memory_cleanup)
#define AUTO_DIR AUTO(dir_cleanup)
#define AUTO_FILE AUTO(file_cleanup)

/* These hand a resource on, and leave the variable empty. */
#define TAKE(variable)                                    \
	({                                                \
		__typeof__(variable) taken_ = (variable); \
		(variable) = NULL;                        \
		taken_;                                   \
	})

static inline int fd_take(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}
