/*
 * Which system call an event is about. A 32-bit program on a 64-bit kernel numbers its calls
 * differently, and the events do not say so: its arguments and its execs have to tell.
 */
#pragma once

#include "report/replay/replay.h"

struct syscall_names {
	struct reader *reader;
	const struct name *by_number[2][1024]; /* native and 32-bit; filled as they are met */
	bool has_warned[2];
};

/*
 * For each step with one of the system call roles, whoever's it is.
 * NULL: the kernel gives -1, which is no call.
 */
const struct name *syscall_names_find(struct syscall_names *names, const struct step *step);
