/* Kernel events carry the pids of the initial namespace, which a container cannot see. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#define INITIAL_PID_NAMESPACE_INODE 0xeffffffcU /* the kernel's PROC_PID_INIT_INO */

/* A kernel without namespaces has only the initial one. */
static inline bool pid_namespace_is_initial(void)
{
	struct stat status;

	return stat("/proc/self/ns/pid", &status) < 0 ||
	       status.st_ino == INITIAL_PID_NAMESPACE_INODE;
}
