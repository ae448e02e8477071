/*
 * Keeps the kernel's pid filter up with the threads of --cgroup. The kernel adds their children by
 * itself, but knows nothing of cgroups, so a process that joins is added as soon as it is noticed.
 */
#pragma once

#include "ftrace/setup.h"

struct cgroup_filter;

/* After the filter has been applied to the buffers. */
struct cgroup_filter *cgroup_filter_new(struct setup *setup, struct error *err);
void cgroup_filter_stop(struct cgroup_filter *filter); /* NULL is fine, for all three */
void cgroup_filter_free(struct cgroup_filter *filter);
/* Tells readers whose events the file has. */
void cgroup_filter_describe(struct cgroup_filter *filter, const struct extent *extent,
			    struct sequence *sequence);
