/* Tells which events happened in an interrupt, also where the trace lacks the kernel's flags. */
#pragma once

#include "report/replay/replay.h"

struct interrupt_nesting {
	struct map edges;	  /* the event types that enter or leave a handler */
	uint8_t open[LIMIT_CPUS]; /* a bit for each context that was entered */
};

/* `types` must be complete: a handler counts only if the trace has its exits too. */
void interrupt_nesting_init(struct interrupt_nesting *nesting, const struct event_types *types);
void interrupt_nesting_clear(struct interrupt_nesting *nesting);
/* Give it every step. */
enum event_context interrupt_nesting_take(struct interrupt_nesting *nesting,
					  const struct step *step);
