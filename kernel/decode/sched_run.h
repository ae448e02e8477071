/*
 * Most pages hold nothing but switches and wakings of tasks that the bundle already knows. A run of
 * those is decoded with the checks for room made once. It gives the same bytes as page.c would.
 */
#pragma once

#include "kernel/decode/event_plan.h"

/* Bits 0 and 1 are an interruptible and an uninterruptible sleep. */
static inline enum awaited_stack stack_after_switch(uint64_t prev_state)
{
	return prev_state & 3 ? AWAITS_BLOCKED_STACK : AWAITS_NO_STACK;
}

struct sched_layout {
	uint32_t size;			   /* with the record's header */
	uint32_t pid, flags, task, detail; /* offsets */
	uint32_t detail_size;
};

/* How a plain record of one kind begins, and where its fields are. */
struct sched_pattern {
	uint64_t head; /* its size in words and its id; 0 if no run can hold it */
	struct sched_layout layout;
	bool is_unusual;
};

struct sched_pattern sched_pattern_of(const struct event_plan *plan, size_t id);

struct decoder;

/* Stops at the first record that needs more. Returns its place, and moves `time` on. */
const uint8_t *sched_run_decode(struct decoder *decoder, const uint8_t *at, const uint8_t *end,
				uint64_t *time);
