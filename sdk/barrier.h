/*
 * A memory barrier in two halves. Events take the light one, and the stop of a recording takes the
 * heavy one, which has the kernel put a full barrier into every running thread.
 */
#pragma once

#include <stdbool.h>

#include "base/macros.h"

extern bool tracetap_barrier_is_split;

/* Until this is called, and where the kernel lacks membarrier(), both halves are full barriers. */
void tracetap_barrier_init(void);
/* The first call can take some milliseconds. */
void tracetap_barrier_heavy(void);

static inline void barrier_light(void)
{
	if (LIKELY(__atomic_load_n(&tracetap_barrier_is_split, __ATOMIC_RELAXED)))
		__atomic_signal_fence(__ATOMIC_SEQ_CST);
	else
		__sync_synchronize();
}
