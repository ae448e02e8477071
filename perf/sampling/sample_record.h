/* A PERF_RECORD_SAMPLE, taken apart. Every event here samples the ids and the time first. */
#pragma once

#include <linux/perf_event.h>

#include "base/span.h"

#define SAMPLE_IDENTITY (PERF_SAMPLE_TID | PERF_SAMPLE_TIME)

struct sample_record {
	int32_t pid, tid;
	uint64_t time_ns;
	const uint64_t *counts; /* the timebase's, then the followers' */
	size_t count_count;
	const uint64_t *chain;
	size_t chain_size;
	struct span raw;
	uint64_t abi; /* PERF_SAMPLE_REGS_ABI_NONE: no registers, as in a kernel thread */
	const uint64_t *registers;
	struct span stack;
};

/* False: the record does not hold what `attributes` asked for. */
bool sample_record_parse(const struct perf_event_header *header,
			 const struct perf_event_attr *attributes, struct sample_record *sample);
