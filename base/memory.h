/* How much memory this process can take without harm to others. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/macros.h"

/* For the recorder's own tables and threads. */
#define MEMORY_LEAST_TO_RECORD (3 * MIB)

/* Under the tightest limit: the machine's, or that of a cgroup that the process is in. */
struct memory_room {
	uint64_t total, available; /* bytes; page cache counts as available */
	const char *limit;	   /* names it, for messages */
};

/* `root` is "" outside tests. What cannot be read limits nothing. */
struct memory_room memory_measure(const char *root);
/* For the kernel's ring buffers, which are charged to no cgroup. */
uint64_t memory_machine_available(const char *root);
