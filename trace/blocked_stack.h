/*
 * The kernel stack of a sched_blocked_reason event that tracetap wrote is one more of its packet's
 * kernel symbols: function names, innermost first.
 */
#pragma once

#include <stdint.h>

/* Added to the event's `caller`, this gives the index of that symbol. */
#define BLOCKED_STACK_OFFSET (UINT64_C(1) << 32)
#define BLOCKED_STACK_SEPARATOR ';'
