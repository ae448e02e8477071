/* The arguments of a track event, freed from the state of its sequence. */
#pragma once

#include "report/read/sequence.h"

/* A GenericFtraceEvent. Nested values have names such as "a.b[0]". What does not fit is left out.
 */
struct annotations {
	size_t size;
	uint8_t bytes[16 * KIB];
};

void annotations_flatten(struct annotations *out, struct span track_event,
			 const struct sequence_state *sequence);
