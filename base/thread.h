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
