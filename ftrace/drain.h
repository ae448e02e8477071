/* Decides when the kernel's buffers are read, and reads a bounded number of pages in each turn. */
#pragma once

#include "ftrace/setup.h"

struct drain_hooks {
	/* Each buffer's period has passed. `is_busy`: it gave many pages in that time. */
	void (*before_period_read)(void *context, struct ftrace_buffer *buffer, bool is_busy);
	void (*after_turn)(void *context, bool has_markers);
	void *context;
};

struct drain;

struct drain *drain_new(struct setup *setup, const struct drain_hooks *hooks, struct error *err);
void drain_free(struct drain *drain); /* NULL is fine */

/* Starts to watch a buffer. With no sink it is never read, and only its periods are kept. */
int drain_add(struct drain *drain, struct ftrace_buffer *buffer, struct page_sink *sink,
	      struct error *err);
/* Reads all that was written before this call. */
void drain_flush(struct drain *drain);
/* All that the buffer got before this CLOCK_BOOTTIME has been read. UINT64_MAX: it has no sink. */
uint64_t drain_complete_ns(const struct drain *drain, const struct ftrace_buffer *buffer);
