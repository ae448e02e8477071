/*
 * A run of raw_syscalls records as 64-bit kernels lay them out, decoded with the offsets and tags
 * as constants. It gives the same bytes as page.c would.
 */
#pragma once

#include "kernel/decode/event_plan.h"

struct syscall_patterns {
	uint64_t enter_head, exit_head; /* 0 if no run can hold that event */
	size_t room;			/* the most that either needs */
};

/* False: the plan is not that of such a record. */
bool syscall_patterns_add(struct syscall_patterns *patterns, const struct event_plan *plan,
			  size_t id);

struct decoder;

/* Stops at the first record that needs more. Returns its place, and moves `time` on. */
const uint8_t *syscall_run_decode(struct decoder *decoder, const uint8_t *at, const uint8_t *end,
				  uint64_t *time);
