/* The thread that drains the perf rings and unwinds, so that the loop never waits for either. */
#pragma once

#include "perf/settings.h"

struct sampling_thread;

enum sampling_flush {
	SAMPLING_FLUSH_ROUTINE, /* threads that have been blocked for long are reported so far */
	SAMPLING_FLUSH_ALL,	/* all blocked threads are */
	SAMPLING_FLUSH_LAST,	/* and the sampling ends */
};

/* Opens the events, still disabled. `has_batches` is woken when there are some to take. */
struct sampling_thread *sampling_thread_new(const struct perf_settings *settings,
					    const struct waker *has_batches, struct error *err);
int sampling_thread_start(struct sampling_thread *self, struct error *err);
/* False: it is stuck on some file, and has been left behind with the settings. NULL is fine. */
bool sampling_thread_free(struct sampling_thread *self);

/* A batch with this ticket follows. */
void sampling_thread_flush(struct sampling_thread *self, enum sampling_flush kind, uint64_t ticket);
/* A list, oldest first, or NULL. */
struct sample_batch *sampling_thread_take(struct sampling_thread *self);
/* So many of the samples taken have been written, which makes room for more. */
void sampling_thread_acknowledge(struct sampling_thread *self, size_t sample_count);
