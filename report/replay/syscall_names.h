/* Which system call an event is about. */
#pragma once

#include "report/replay/replay.h"

struct syscall_names {
	struct reader *reader;
	const struct name *by_number[1024]; /* filled as they are met */
};

/* For a step with one of the system call roles. NULL: the kernel gives -1, which is no call. */
const struct name *syscall_names_find(struct syscall_names *names, const struct step *step);
