/* Finding a cgroup's directory, and listing its threads. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/*
 * From a directory, or from a path as /proc/PID/cgroup and systemctl give it. Free the result.
 * NULL: there is no such cgroup.
 */
char *cgroup_find(const char *path, struct error *err);

struct cgroup_visitor {
	void (*cgroup)(void *context, const char *directory); /* before its threads; may be NULL */
	void (*thread)(void *context, int32_t tid);
	void *context;
};

/* The cgroup and all below it. One that is gone has no threads. */
void cgroup_visit(const char *directory, const struct cgroup_visitor *visitor);
