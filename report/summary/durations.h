/*
 * Percentiles of any number of durations in bounded memory. The first thousand are kept as they
 * are; after that each is counted in a bucket whose middle is within 0.05% of it.
 */
#pragma once

#include "base/array.h"
#include "report/json_values.h"

/* All zero is an empty one. */
struct durations {
	uint64_t count, total, min, max;
	ARRAY(uint64_t) exact;
	uint32_t **octaves;
};

bool durations_add(struct durations *durations, uint64_t ns); /* false: out of memory */
void durations_clear(struct durations *durations);
/* Adds count, total_ns, p50_ns, p99_ns and max_ns to an object, and returns it, or else NULL. */
json_t *durations_describe(struct durations *durations, json_t *object);
/* Interpolates between the two nearest ranks, as SQL's percentile() does. 0 if there are none. */
uint64_t durations_percentile(struct durations *durations, unsigned percent);
/* Classes with from_ns, to_ns and count, of equal ratios. There must be a duration. */
json_t *durations_histogram_json(struct durations *durations);
