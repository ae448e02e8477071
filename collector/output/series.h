/*
 * The files that one -o pattern gives, in this run and earlier ones. Each begins with a packet that
 * names its series, its place in it and itself, so --keep never deletes a stranger or a copy, and
 * its order does not depend on the clock. Opening and pruning may block.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

#include "collector/output/target.h"

enum series_numbering {
	SERIES_BEFORE_EXTENSION, /* t.000007.pftrace */
	SERIES_AT_END,		 /* t.pftrace.7, as perfetto names snapshots */
};

struct series {
	char pattern[PATH_MAX]; /* absolute */
	enum series_numbering numbering;
	unsigned keep;	      /* 0 keeps all */
	uint64_t files_begun; /* in this run; the loop's thread counts them */

	pthread_mutex_t lock;
	bool has_looked_back;
	uint64_t first_number; /* of this run, following those of earlier ones */
	/* Names that strangers held. Later files skip as many, so that the names stay in order. */
	atomic_uint names_skipped;
};

/* Whether the file name has time patterns such as %F or %H. */
bool series_is_timed(const char *path);

void series_init(struct series *series, const char *pattern, enum series_numbering numbering,
		 unsigned keep);
/* Creates and marks NAME.partial, for a name that no file has. Returns the bytes written. */
int series_open(struct series *series, uint64_t ordinal, bool is_snapshot, struct target *target,
		struct error *err);
/* Deletes the oldest files beyond `keep`, but none that is being written. Snapshots are counted
 * apart from other traces, and a partial file never pushes out a whole one. */
void series_prune(const struct series *series);
