/* Copies of a recording that goes on. */
#pragma once

#include "collector/session/stream.h"

struct snapshot_request {
	struct flush_flags flags;
	struct target *target; /* moved into the snapshot; NULL: the next file of the series */
	uint64_t delay_ms;
	struct completion *waiter; /* may be NULL */
};

/* The owner fills in the first part. */
struct snapshots {
	struct metadata *metadata;
	struct stream *stream; /* NULL for a recording that does not stream */
	struct series *series; /* NULL if the output is no file */
	void (*say)(const char *format, ...) PRINTF_LIKE(1, 2);

	struct snapshot *active;
	unsigned active_count, flushing_count;
	bool has_failed; /* one that nobody was waiting for */
	struct saved saved;
};

/* On failure the waiter is not told, and the target stays the caller's. */
int snapshots_take(struct snapshots *snapshots, const struct snapshot_request *request,
		   struct error *err);
/* Ends every delay: the recording is about to stop. */
void snapshots_hurry(struct snapshots *snapshots);
/* Whether a file of the series is still being written. A client's may hang, and is not counted. */
bool snapshots_have_own_work(const struct snapshots *snapshots);
void snapshots_abandon(struct snapshots *snapshots);
