/* The counters of one process at one poll. */
#pragma once

#include "base/array.h"
#include "protos/numbers.h"
#include "trace/seen.h"

enum counter_group {
	COUNTERS_MEMORY = 1, /* with oom_score_adj */
	COUNTERS_SMAPS = 2,
	COUNTERS_RUNTIME = 4,
	COUNTERS_DMABUF = 8,
};

#define COUNTER_COUNT 18

struct counter {
	uint8_t field; /* of ProcessStats.Process */
	uint8_t group;
	char key[14]; /* in status or smaps_rollup */
};

extern const struct counter counters[COUNTER_COUNT];

struct sample {
	uint64_t time_ns;
	int32_t pid;
	uint32_t present; /* a bit for each of `counters` */
	int64_t values[COUNTER_COUNT];
	char comm[TASK_COMM_SIZE]; /* empty unless it has memory */
};

typedef ARRAY(struct sample) sample_list;

/* Adds counters of sample->pid, and may block. False: it has no memory, or was not asked. */
bool sample_read(int proc_root, unsigned groups, struct sample *sample);
