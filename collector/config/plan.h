/* A TraceConfig that has been checked, with its defaults filled in. Nothing is touched yet. */
#pragma once

#include "base/array.h"
#include "collector/output/compressor.h"
#include "trace/source.h"

#define PLAN_MOST_BUFFERS 128
/* With a write period this long, buffers keep their policy and are written at the stop. */
#define PLAN_RING_PERIOD_MS 3600000

enum trigger_mode {
	TRIGGERS_NONE,
	TRIGGERS_START,
	TRIGGERS_STOP,
	TRIGGERS_SNAPSHOT,
};

struct plan {
	const TraceConfig *config;
	ARRAY(struct source_entry) entries; /* the blocks meant for this machine */
	bool has_dropped_entries;
	uint64_t duration_ms; /* 0: until stopped */
	bool streams;
	uint32_t write_period_ms;
	uint64_t buffers_size; /* all together */
	uint64_t size_limit;   /* of the file; 0 is none */
	uint32_t flush_timeout_ms, stop_timeout_ms;
	struct compression compression;
	enum trigger_mode trigger_mode;
	uint64_t daily_budget; /* bytes; 0 is none */
};

/* The plan borrows `config`, and sets the fields in it that belong to the service. */
int plan_make(struct plan *plan, TraceConfig *config, bool ignore_guardrails, struct notes *notes,
	      struct error *err);
void plan_release(struct plan *plan);
