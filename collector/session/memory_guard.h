/* Keeps the buffers within the memory that is left, so that no program is killed for their sake. */
#pragma once

#include "collector/session/env.h"

struct memory_guard {
	const struct session_env *env;
	struct change_listener listener;
	struct timer timer;
	uint64_t limit; /* the tightest one at the start, in bytes */
	bool is_roomy, has_warned;
	bool is_exhausted; /* for the owner to read: less than the reserve is left */
};

/* Warns of buffers that cannot fit, and lowers their ceilings. Fails if nothing would fit. */
int memory_guard_init(struct memory_guard *guard, const struct session_env *env,
		      struct change_listener listener, struct error *err);
/* From now on, the ceilings follow what other programs take and give back. */
void memory_guard_start(struct memory_guard *guard);
void memory_guard_cancel(struct memory_guard *guard);
