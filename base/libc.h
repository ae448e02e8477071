/* What musl, or glibc 2.34, lacks of what the product uses. */
#pragma once

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef RENAME_NOREPLACE
#define RENAME_NOREPLACE 1
#endif

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

#ifndef TEMP_FAILURE_RETRY
#define TEMP_FAILURE_RETRY(call)                                         \
	({                                                               \
		long result_;                                            \
		while ((result_ = (long)(call)) == -1 && errno == EINTR) \
			continue;                                        \
		result_;                                                 \
	})
#endif

#ifdef __GLIBC__
#include <malloc.h>
#endif

/* musl returns freed memory to the kernel by itself. */
static inline void memory_give_back(void)
{
#ifdef __GLIBC__
	malloc_trim(0);
#endif
}
