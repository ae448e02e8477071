/* The systemd unit, container and Kubernetes pod that a cgroup's path stands for. */
#pragma once

#include "report/json_values.h"
#include "report/replay/cgroups.h"

enum workload_level {
	WORKLOAD_POD,
	WORKLOAD_CONTAINER,
	WORKLOAD_UNIT,
	WORKLOAD_CGROUP, /* the path, where it is none of the others and not the root */
	WORKLOAD_LEVELS
};

/* NULL for each level that does not apply. */
struct workload {
	const struct name *names[WORKLOAD_LEVELS];
};

struct workload workload_of(struct name_pool *names, const struct name *path);
const char *workload_level_name(enum workload_level level);
/* The members cgroup, unit, container and pod. `cgroup` may be NULL. */
json_t *workload_json(struct name_pool *names, const struct cgroup *cgroup);
