/*
 * What an importer knows about one sequence after reading the packets that were folded in, and the
 * few packets that tell it the same. All zero is the state of a new sequence.
 */
#pragma once

#include "producers/packet.h"
#include "producers/tracks.h"

#define STATE_MOST_SNAPSHOTS 4
#define STATE_MOST_CLOCKS 4

struct incremental_clock {
	uint32_t id;
	uint64_t elapsed; /* since its snapshot, in its own units */
};

struct producer_sequence {
	bool is_valid; /* it was cleared, and nothing has been lost since */
	struct user_bytes interned_data, defaults;
	uint32_t default_clock;
	uint64_t default_track;

	struct user_bytes snapshots[STATE_MOST_SNAPSHOTS]; /* oldest first */
	struct incremental_clock clocks[STATE_MOST_CLOCKS];

	struct user_bytes thread_track; /* the TrackDescriptor that last named its thread */
	struct user_bytes old_process, old_thread; /* descriptors of the form that has no tracks */
	uint64_t old_deltas[3];			   /* summed since the thread was described */

	struct map counters; /* sums of deltas, by track */
	uint32_t last_event_clock;
	uint64_t last_event_time;
};

/* Memory is charged to the account of `tracks`. False: something could not be kept. */
bool state_fold(struct producer_sequence *state, struct track_set *tracks,
		const struct producer_packet *packet);
/* The tracks must have been written before. */
void state_write(const struct producer_sequence *state, const struct track_set *tracks,
		 struct sequence *sequence);
void state_clear(struct producer_sequence *state, struct account *account);
