/*
 * Only a process with one thread may enter a user, mount or time namespace. These stand in for
 * libc's functions, and end the library's thread when nothing else is in the way.
 */
#include <errno.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <tracetap/track_event.h>
#include <unistd.h>

#include "sdk/runtime.h"

#define EXIT_CHECKS 1000
#define EXIT_CHECK_US 200

/* 0 if it is unknown. */
static long thread_count(void)
{
	struct stat tasks;

	return stat("/proc/self/task", &tasks) == 0 ? (long)tasks.st_nlink - 2 : 0;
}

static int call_alone(long number, int first, int second)
{
	if (syscall(number, first, second) == 0)
		return 0;

	int refusal = errno;
	if ((refusal != EINVAL && refusal != EUSERS) || thread_count() > 2 ||
	    !tracetap_runtime_stop()) {
		errno = refusal;
		return -1;
	}
	/* The kernel counts a thread for a moment after it has been joined. */
	for (int i = 0; i < EXIT_CHECKS && thread_count() != 1; i++)
		usleep(EXIT_CHECK_US);
	return (int)syscall(number, first, second);
}

TRACETAP_API_ __attribute__((weak)) int unshare(int flags)
{
	return call_alone(SYS_unshare, flags, 0);
}

TRACETAP_API_ __attribute__((weak)) int setns(int fd, int nstype)
{
	return call_alone(SYS_setns, fd, nstype);
}
