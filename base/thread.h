/* Worker threads, for whatever may block. */
#pragma once

#include <pthread.h>

#include "base/error.h"

/* Starts `run` with every signal blocked. The name, at most 15 bytes, shows in traces. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *context,
		 struct error *err);
