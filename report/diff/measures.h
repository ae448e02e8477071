/* What two runs are compared by, matched by names and paths. */
#pragma once

#include "report/diff/run.h"

enum measure_kind {
	MEASURE_COMMAND,
	MEASURE_SLICE,
	MEASURE_WAIT,
	MEASURE_PROGRAM,
	MEASURE_FUNCTION,
	MEASURE_BLOCKED_FUNCTION,
	MEASURE_FILE,
	MEASURE_SYNC,
	MEASURE_SYSCALL,
	MEASURE_KINDS
};

struct measured {
	double ns, count;
	double p25_ns, p50_ns, p75_ns, max_ns; /* of slices and system calls */
};

struct measure {
	enum measure_kind kind;
	const char *name;
	const char *program; /* of a wait, or else empty */
	struct measured sides[SIDES];
};

struct measures {
	struct map by_name;
	struct measured totals[MEASURE_KINDS][SIDES];
	bool has_failed; /* for lack of memory */
};

void measures_gather(struct measures *measures, struct compared_run runs[SIDES]);
void measures_clear(struct measures *measures);
/* NULL if neither run has it. */
const struct measure *measures_find(const struct measures *measures, enum measure_kind kind,
				    const char *name);
