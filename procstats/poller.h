/* The counters that one linux.process_stats block asks for. */
#pragma once

#include "procstats/sample.h"
#include "trace/source.h"

struct poller {
	struct timer timer;
	struct timer *gathering_timer; /* starts one reading for all pollers that are due */
	struct sequence sequence;
	const TraceConfig *trace_config;
	uint32_t period_ms;
	unsigned groups;
	uint32_t polls_per_cache, polls_cached;
	sample_list cache; /* the last poll, in order of pid */
	bool is_due, is_reading;
};

/* Writes the values that changed, or all of them when the cache has run out. */
void poller_write(struct poller *poller, const sample_list *samples);
void poller_clear_cache(struct poller *poller);
