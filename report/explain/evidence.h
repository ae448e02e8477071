/* Writes into a history what the kernel's events say of each thread's time and its causes. */
#pragma once

#include "report/explain/history.h"
#include "report/replay/kernel_slices.h"

struct evidence {
	struct trace_history *history;
	struct map readers;			  /* by type of event */
	struct map blocked_stacks, waking_stacks; /* by their texts */
	struct map queued_works;		  /* by the item's address */
	uint32_t softirq_labels[SOFTIRQ_KINDS];
};

void evidence_init(struct evidence *evidence, struct trace_history *history);
void evidence_clear(struct evidence *evidence);
void evidence_take(struct evidence *evidence, const struct step *step);
/* After the last step. */
void evidence_finish(struct evidence *evidence);
