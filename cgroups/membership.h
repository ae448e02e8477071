/* Which cgroups a thread is in, from the text of /proc/TID/cgroup. */
#pragma once

#include "base/span.h"

/* The paths point into the text, and are empty where there is no such hierarchy. */
struct membership {
	struct span path; /* in the hierarchy that tells services and containers apart */
	struct span cpu_path;
	int path_hierarchy, cpu_hierarchy; /* as the kernel's events number them */
};

struct membership membership_parse(const char *text);
