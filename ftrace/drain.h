/* Decides when the kernel's buffers are read, and reads a bounded number of pages in each turn. */
#pragma once

#include "ftrace/setup.h"

struct drain_turn {
	uint64_t complete_boot_ns; /* nonzero if all before this later time has now been read */
	bool has_markers;
};

struct drain_options {
	struct setup *setup;
	struct page_sink *sinks[MOST_BUFFERS]; /* for each of its buffers */
	void (*after_turn)(void *context, struct drain_turn turn);
	void *context;
};

struct drain;

/* Starts to watch the buffers' pipes. */
struct drain *drain_new(const struct drain_options *options, struct error *err);
void drain_free(struct drain *drain); /* NULL is fine */

/* Reads all that was written before this call. */
void drain_flush(struct drain *drain);
