/* Copies of a recording that goes on. One that cannot begin at once waits for its turn. */
#pragma once

#include "collector/session/stream.h"

struct snapshot_request {
	struct flush_flags flags; /* without the reason */
	struct target *target;	  /* moved into the snapshot; NULL: the next file of the series */
	uint64_t delay_ms;
	bool consumes;		   /* every buffer is emptied, as by transfer_on_clone */
	struct completion *waiter; /* may be NULL, or the first of several */
};

struct snapshots {
	const struct session_env *env;
	struct metadata *metadata;
	struct change_listener listener;
	/* The owner sets these as it learns them. */
	struct stream *stream; /* NULL for a recording that does not stream */
	struct series *series; /* NULL if the output is no file */
	void (*on_saved)(void *context, const char *path); /* of the series; may be NULL */
	void *saved_context;

	struct snapshot *first; /* in the order of their requests */
	unsigned flushing_count;
	struct timer review;
	uint64_t stopping_ns; /* since when, or 0 */
	struct saved saved;
	struct error failure; /* the latest of the series; code 0 if none */
};

void snapshots_init(struct snapshots *snapshots, struct metadata *metadata,
		    struct change_listener listener);
/* On failure the waiter is not told, and the target stays the caller's. */
int snapshots_take(struct snapshots *snapshots, const struct snapshot_request *request,
		   struct error *err);
void snapshots_cancel(struct snapshots *snapshots, const struct completion *waiter);
/* Begins all that wait, and gives up on readers that stall: the recording is about to stop. */
void snapshots_hurry(struct snapshots *snapshots);
/* Whether it is still open which events a snapshot takes out of the buffers. */
bool snapshots_are_transferring(const struct snapshots *snapshots);
bool snapshots_need_sources(const struct snapshots *snapshots);
void snapshots_abandon(struct snapshots *snapshots);
