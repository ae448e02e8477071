/* Turns a TrackEvent into marks that no longer depend on the state of its sequence. */
#pragma once

#include "report/read/reader.h"

/* `time` is the packet's, or NULL if it has none. */
void track_event_read(struct reader *reader, struct sequence *sequence, struct span track_event,
		      const struct clock_reading *time, size_t packet_size);
