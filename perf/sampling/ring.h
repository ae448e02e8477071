/* A ring that the kernel writes one CPU's perf records into. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>

#include "base/error.h"

#define RING_LARGEST_RECORD 65536

enum perf_ring_role {
	RING_OF_SAMPLES,
	RING_OF_SWITCHES, /* and wakings */
	RING_OF_TASKS,	  /* forks, execs, mappings and exits */
};

struct perf_ring {
	enum perf_ring_role role;
	uint8_t sampler;
	uint16_t cpu;
	int fd; /* borrowed */
	const struct perf_event_attr *attributes;
	struct perf_ring *switches; /* of the same CPU, for a ring of blocks */

	struct perf_event_mmap_page *control;
	const uint8_t *data;
	size_t size;
	uint64_t head, tail;
	uint64_t next_time_ns;
	/* The kernel tells of a loss only with its next record. Until then, the head when it was
	 * full. */
	uint64_t full_at;
};

int perf_ring_map(struct perf_ring *ring, size_t size, struct error *err);
void perf_ring_unmap(struct perf_ring *ring);

/* Looks for new records. False: it is empty. Else next_time_ns is the first one's. */
bool perf_ring_refresh(struct perf_ring *ring);
/* The first record, which lasts until the advance. One that wraps is put together in `room`. */
const struct perf_event_header *perf_ring_first(const struct perf_ring *ring, uint64_t *room);
/* Only its header; all zero if the ring is empty. */
struct perf_event_header perf_ring_peek(struct perf_ring *ring);
/* Gives the first record back to the kernel, and refreshes. */
bool perf_ring_advance(struct perf_ring *ring);
