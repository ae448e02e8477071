/*
 * Picks out plain events: those that need no validation, and that change nothing in their
 * sequence's state. Nearly all are, so they are copied in runs and never read again.
 */
#pragma once

#include "producers/packet.h"
#include "trace/writer.h"

#define FAST_PATH_RECENT_TRACKS 16

/* One producer's. All zero at first. */
struct fast_path {
	bool has_sums; /* it has described a counter whose deltas add up */
	/* Used since the last descriptor or clear, so a further use need not mark them as recent.
	 */
	uint64_t recent_tracks[FAST_PATH_RECENT_TRACKS];
};

/* For each packet outside a run. True: its sequence counts in deltas, so no event is plain. */
bool fast_path_learn(struct fast_path *fast_path, const struct producer_packet *packet);
/* Moves at most `most` plain events from the front of a chunk's fragments into `run`. */
void fast_path_fill_run(struct fast_path *fast_path, struct span *fragments, uint32_t most,
			struct packet_run *run);
