/* Puts packets into one file, blocking as it must: compression, limits and the budget. */
#pragma once

#include <stdatomic.h>

#include "collector/output/output.h"
#include "collector/output/write_behind.h"

struct sink_item {
	struct block_slice slice; /* with no block, a request to sync */
	bool is_data;
};

struct trace_sink {
	struct output_options options;
	struct target target;
	uint64_t series_ordinal;
	struct compressor *compressor;
	struct write_behind write_behind;
	uint64_t bytes, data_bytes, events;
	uint64_t synced_bytes;
	uint64_t credit; /* charged to the budget and not yet written */
	bool is_over_budget, was_cut;
	atomic_bool is_discarded;
	atomic_bool is_abandoned; /* with a signal, ends a write that blocks */
};

int trace_sink_open(struct trace_sink *sink, struct error *err);
/* Takes the first item, and any that can share its system call. Returns how many, or fails. */
int trace_sink_take(struct trace_sink *sink, const struct sink_item *items, size_t count,
		    struct error *err);
/* `failed` says that `err` already holds a failure. The file then keeps a partial name. */
int trace_sink_close(struct trace_sink *sink, bool failed, struct error *err);
