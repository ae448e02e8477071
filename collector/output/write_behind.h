/*
 * Keeps a long trace from filling the page cache, where it would push out the files of the programs
 * that it observes. A thread sends its older part to the disk, so that a slow disk holds up no
 * write.
 */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/macros.h"

#define WRITE_BEHIND_KEPT (64 * MIB)
#define WRITE_BEHIND_STEP (8 * MIB)

/* Starts as zeros. */
struct write_behind {
	int fd;
	uint64_t released; /* bytes that have been handed to the thread */
	bool is_running;
	atomic_bool is_ending;
	pthread_t thread;
	sem_t steps;
};

/* Call as `fd` grows. It does nothing for a pipe or a device, and never blocks. */
void write_behind_follow(struct write_behind *behind, int fd, uint64_t size);
/* Waits for at most one step. */
void write_behind_end(struct write_behind *behind);
