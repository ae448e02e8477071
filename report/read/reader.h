/*
 * Reads a trace once, in the order of the file, and keeps what is needed to replay its events in
 * the order of time. Nothing in it grows with the events but the list of batches.
 */
#pragma once

#include "report/read/batches.h"
#include "report/read/extra_fields.h"
#include "report/read/facts.h"
#include "report/read/inode_paths.h"
#include "report/read/input.h"
#include "report/read/machines.h"
#include "report/read/stacks.h"
#include "report/read/track_event.h"
#include "report/read/translations.h"

struct reader_options {
	bool wants_details; /* kernel symbols and the arguments of track events */
	void (*show_progress)(const char *line); /* may be NULL */
	const char *machine; /* of an archive or a merged trace; NULL for the first */
};

struct reader {
	struct diagnostics diagnostics;
	struct name_pool names;
	struct clock_map clocks;
	struct event_types types;
	struct batches batches;
	struct sequences sequences;
	struct track_table tracks;
	struct path_table paths;
	struct translations translations;
	struct stack_table stacks;
	struct facts facts;
	struct input_totals totals;
	unsigned replay_count;

	struct period covered, covered_by_kernel;
	int64_t started_at;    /* kernel events before this are not part of the trace */
	int64_t complete_from; /* before this, some CPU's events are missing */
	struct machine_choice machines;
	int extracted_fd; /* what was taken from an archive, or -1 */

	/* For the first pass. */
	struct track_events track_events;
	uint64_t symbol_allowance;
	joined_bundle joined;
};

/*
 * Reads to the end of `fd`, which must stay open. NULL: the trace was refused. Later failures, and
 * all warnings, are in `diagnostics`.
 */
struct reader *reader_open(int fd, const struct reader_options *options, struct error *err);
void reader_free(struct reader *reader); /* NULL is fine */

/* Damage within bundles is known only after a replay. */
uint64_t reader_count_damage(const struct reader *reader);
void reader_warn_of_omissions(struct reader *reader);
