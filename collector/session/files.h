/* A session's files: choosing them before the start, and finishing them after the stop. */
#pragma once

#include "collector/session/snapshots.h"

struct file_options {
	const char *path; /* only describes `fd`, if that is given */
	int fd;		  /* if above 0, the trace goes to a copy of it */
	bool no_clobber;
	uint64_t rotate_size, rotate_time_ms;
	unsigned keep;
	bool needs_series; /* triggers will take snapshots, which are named after the path */
};

struct files {
	const struct session_env *env;
	struct metadata *metadata;
	const struct file_options *options;
	struct change_listener listener;
	struct target target;
	struct series series;
	bool writes_to_series, is_only_snapshots;
	struct stream *stream; /* NULL unless the recording streams */
	struct output *output; /* of the buffers, while they are written at the end */
	struct saved saved;
	struct snapshots snapshots;

	/* For the owner to read. */
	bool is_full;	      /* they take no more */
	struct error failure; /* the first; code 0 if none */
};

/* Also sets up the writer's buffers. The options must outlive it. */
void files_init(struct files *files, struct metadata *metadata, const struct file_options *options,
		struct change_listener listener);
/* Tries the output, and leaves it as it is. */
int files_prepare(struct files *files, struct error *err);
/* `duration_ms` is 0 if the end is not known. */
int files_open(struct files *files, uint64_t duration_ms, struct error *err);
bool files_are_open(const struct files *files);
/* Flushes the sources, and tells `waiter` once a streamed file has it all. Not if it fails. */
int files_flush(struct files *files, struct flush_flags flags, struct completion *waiter,
		struct error *err);

/* Memory has run out: a stream that grows in it, on tmpfs, is full. */
void files_spare_memory(struct files *files);

/* After the sources have stopped. They are needed for as long as files_need_sources. */
void files_finish(struct files *files, bool writes_buffers);
bool files_need_sources(const struct files *files);
bool files_are_done(const struct files *files);
void files_release(struct files *files); /* abandons what is unwritten */

uint64_t files_streamed_bytes(const struct files *files);
/* The time before which a ring has lost its events, or 0. */
uint64_t files_covered_from(const struct files *files);
const struct saved *files_saved(const struct files *files);
