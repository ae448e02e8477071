/* Reads how much the CPU controller has throttled each cgroup since the last look. */
#pragma once

#include "base/map.h"
#include "protos/builder.h"

struct throttling_poll {
	char *mount_point;   /* of the hierarchy with the CPU controller, or NULL */
	struct map counters; /* by path, of the cgroups that have ever been throttled */
	uint64_t polled_ns;  /* when the last poll began; 0 before the first */
};

/* `mounts` is a file such as /proc/self/mounts. False: the controller is not mounted. */
bool throttling_poll_init(struct throttling_poll *poll, const char *mounts);
void throttling_poll_clear(struct throttling_poll *poll);
/* Adds Cgroups.throttling fields. The first poll only sets the baseline. It may block. */
void throttling_poll_run(struct throttling_poll *poll, struct builder *out);
