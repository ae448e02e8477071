/* Stands in for a recording, to drive one data source in the test's own process. */
#pragma once

#include "tests/support/trace_file.h"
#include "trace/source.h"

struct rig {
	struct source_host host;
	struct source_env env;
	struct source_options options;
	struct notes notes;
	TraceConfig trace_config;
	TraceConfig__DataSource block;
	struct source_entry entry;
	const struct source_type *type;
	struct source *source;
	uint64_t ticket, finished_ticket;
	unsigned trigger_count;
	uint64_t file; /* the serial that rig_trace describes */
	struct error err;
};

/* Sets up a loop and one ring of `buffer_size` bytes. Then the test may adjust the rig. */
void rig_init(struct rig *rig, const struct source_type *type, DataSourceConfig *config,
	      size_t buffer_size);
/* Creates, prepares and starts the source. On failure, see rig->err. */
int rig_start(struct rig *rig);
void rig_run_for(struct rig *rig, uint64_t ms);
void rig_flush(struct rig *rig, enum flush_reason reason);
void rig_stop(struct rig *rig); /* with the flush that goes before it */
/* What a file written now would hold; also saved under `path` unless that is NULL. */
struct trace_file *rig_trace(struct rig *rig, const char *path);
const char *rig_notes(const struct rig *rig); /* one to a line */
void rig_finish(struct rig *rig);
