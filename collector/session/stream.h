/* Moves blocks from the buffers to a file as they gather, and on to the next file if it rotates. */
#pragma once

#include "collector/session/metadata.h"
#include "collector/session/saved.h"

struct stream_options {
	struct target *target; /* moved into the stream; NULL: files of `series` */
	struct series *series;
	uint64_t rotate_size, rotate_time_ms; /* either needs `series` */
	uint64_t duration_ms;		      /* 0 if the end is not known */
	/* The stream takes no more: it has reached a limit, or failed. */
	void (*ended)(void *context, const struct error *failure);
	/* One of the stream_is and stream_needs answers may be about to change. */
	void (*changed)(void *context);
	void *context;
};

struct stream;

struct stream *stream_new(struct metadata *metadata, const struct stream_options *options,
			  struct error *err);
void stream_free(struct stream *stream); /* abandons what is unwritten; NULL is fine */
bool stream_is_open(struct stream *stream);
uint64_t stream_bytes(struct stream *stream);

/* Tells `waiter` once all that the buffers hold now is in a file. */
void stream_sync(struct stream *stream, struct completion *waiter);
int stream_check_copyable(const struct stream *stream, struct error *err);
/* After that, sets up a snapshot: the file so far as its prefix, and a tail. */
int stream_copy(struct stream *stream, struct output_options *options, slice_list *tail,
		struct error *err);

/* After the sources have stopped. They are needed for as long as stream_needs_sources. */
void stream_finish(struct stream *stream);
bool stream_needs_sources(const struct stream *stream);
bool stream_is_done(const struct stream *stream);
const struct saved *stream_saved(const struct stream *stream);
