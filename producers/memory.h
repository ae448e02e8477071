/* The memory shared with one producer. It is sealed, so the producer cannot take it away. */
#pragma once

#include "base/error.h"
#include "producers/account.h"
#include "protos/shared_memory.h"

struct memory_sizes {
	uint64_t size, page_size; /* in bytes; 0 is no preference */
};

/* The config's sizes, else the producer's, else the defaults. A busy user's hints are cut. */
struct shm memory_choose_sizes(struct memory_sizes config, struct memory_sizes hint,
			       const struct account *account);
/* Maps new memory of the sizes in `shm`. Returns its fd. */
int memory_create(struct shm *shm, struct account *account, struct error *err);
/* Maps the producer's own, if that is safe. The fd stays the caller's. */
bool memory_adopt(struct shm *shm, struct account *account, int fd, uint64_t page_size);
void memory_release(struct shm *shm, struct account *account); /* fine if there is none */
