/* Writes one trace file on a thread of its own, so that no disk or codec delays a drain. */
#pragma once

#include "base/loop.h"
#include "collector/output/compressor.h"
#include "collector/output/series.h"
#include "trace/block.h"

struct output_options {
	struct target *target; /* moved into the output; NULL: the next file of `series` */
	struct series *series;
	struct compression compression;
	bool publish_at_once; /* the file grows under its own name */
	bool is_durable; /* its name is on the disk from the start, and its data at each output_sync
			  */
	bool is_snapshot;
	uint64_t size_limit;   /* never exceeded; 0 is none */
	uint64_t daily_budget; /* 0 is none */
	uint64_t known_size;   /* of a file written in one go, which the budget never cuts short */
	int prefix_fd;	       /* if prefix_size: taken over, and its start copied first */
	uint64_t prefix_size, prefix_events;
	/* Runs on the loop when the status has changed in more than its counts. May be NULL. */
	void (*changed)(void *context);
	void *context;
};

struct output_status {
	uint64_t bytes, events;	     /* in the file */
	uint64_t data_bytes;	     /* of `bytes` */
	uint64_t ordinal;	     /* among this run's files of the series */
	uint64_t submitted, backlog; /* bytes before compression */
	bool is_open, is_over_budget, is_done, was_discarded;
	bool was_cut;	 /* packets were left out to keep to the size limit */
	bool has_failed; /* then the file ends on a whole packet, and takes no more */
};

struct output;

struct output *output_new(struct loop *loop, const struct output_options *options,
			  struct error *err);
/* Abandons what is not yet written. NULL is fine. */
void output_free(struct output *output);

/* These take over the references. Only data is cut off by the budget. */
void output_submit_data(struct output *output, struct block_slice slice);
void output_submit_names(struct output *output, struct block_slice slice);
void output_submit_all(struct output *output, slice_list *slices);
/* Has what was submitted reach the disk. It counts as one byte of backlog until then. */
void output_sync(struct output *output);
/* Asks for `changed` once no more than this many submitted bytes are unwritten. */
void output_report_backlog(struct output *output, uint64_t backlog);
/* The file is deleted instead of being given its name. Before output_close. */
void output_discard(struct output *output);
/* No more will come: is_done follows. */
void output_close(struct output *output);

struct output_status output_status(struct output *output);
const struct target *output_target(const struct output *output); /* once is_open or is_done */
const struct error *output_failure(const struct output *output); /* once is_done; or NULL */
