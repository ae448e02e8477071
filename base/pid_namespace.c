#include "base/pid_namespace.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/span.h"

#define INITIAL_NAMESPACE "pid:[4026531836]" /* the kernel's PROC_PID_INIT_INO */

static bool leads_to_initial(int dir_fd, const char *link, bool if_unknown)
{
	char target[32];
	ssize_t size = readlinkat(dir_fd, link, target, sizeof(target));

	return size < 0 ? if_unknown : span_is(span_of(target, size), INITIAL_NAMESPACE);
}

/* A kernel built without pid namespaces has no such links. */
bool pid_namespace_is_initial(void)
{
	return leads_to_initial(AT_FDCWD, "/proc/self/ns/pid", true);
}

/* Not everybody may look at the links of pid 1. */
bool pid_namespace_is_initial_in(int proc_root)
{
	return leads_to_initial(proc_root, "1/ns/pid",
				leads_to_initial(proc_root, "self/ns/pid", true));
}
