/* What a recording has put into files. */
#pragma once

#include <string.h>

#include "collector/output/output.h"

struct saved {
	unsigned files;
	uint64_t bytes, events;
	uint64_t last_ordinal;
	char last_path[PATH_MAX];
};

/* For an output that is done. */
static inline void saved_add(struct saved *saved, struct output *output)
{
	struct output_status status = output_status(output);

	saved->files++;
	saved->bytes += status.bytes;
	saved->events += status.events;
	/* Files of a series may be finished in any order. */
	if (status.ordinal < saved->last_ordinal)
		return;
	saved->last_ordinal = status.ordinal;
	memcpy(saved->last_path, output_target(output)->path, PATH_MAX);
}
