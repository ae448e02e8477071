/* Decides when blocks move from the buffers to a file, and when the next file begins. */
#pragma once

#include "collector/session/pieces.h"

struct stream;

/* `duration_ms` is 0 if the end is not known. */
struct stream *stream_new(struct metadata *metadata, const struct pieces_options *options,
			  uint64_t duration_ms, struct error *err);
void stream_free(struct stream *stream); /* abandons what is unwritten; NULL is fine */
struct pieces *stream_pieces(struct stream *stream);

/* Tells `waiter` once all that the buffers hold now is in a file. */
void stream_sync(struct stream *stream, struct completion *waiter);
/* After the sources have stopped. They are needed for as long as pieces_need_sources. */
void stream_finish(struct stream *stream);
