/* Worker threads, for whatever may block. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* Starts `run` with every signal blocked. The name, at most 15 bytes, shows in traces. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *context,
		 struct error *err);
/* False: it is still stuck after that time, and has been detached. */
bool thread_join_within(pthread_t thread, uint64_t wait_ns);

/* The user has chosen a priority: from now on the two calls below leave threads at it. */
void thread_keep_priorities(void);
/* Puts the calling thread behind the loop, at this niceness unless it has a higher one. */
void thread_lower_priority(int niceness);
/* The lowest real-time priority. Returns whether the thread has a real-time one. */
bool thread_make_real_time(pthread_t thread);
