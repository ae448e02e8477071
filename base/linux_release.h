/* The running kernel's version, for behaviour that no file tells of. */
#pragma once

#include <stdbool.h>
#include <string.h>
#include <sys/utsname.h>

static inline bool linux_is_since(const char *release)
{
	struct utsname system = { 0 };

	uname(&system);
	return strverscmp(system.release, release) >= 0;
}
