/* Turns a TrackEvent into marks that no longer depend on the state of its sequence. */
#pragma once

#include "report/read/batches.h"
#include "report/read/sequence.h"
#include "report/read/tracks.h"

struct track_events {
	struct batches *batches;
	struct track_table *tracks;
	struct name_pool *names;
	const struct name *group; /* of their event types */
};

void track_events_init(struct track_events *events, struct batches *batches,
		       struct track_table *tracks);
/* `time` is the packet's, or NULL if it has none. */
void track_events_read(struct track_events *events, struct sequence_state *sequence,
		       struct span track_event, const struct clock_time *time, size_t packet_size);
