/* The latest descriptors of one producer's tracks. All zero but for the account is an empty set. */
#pragma once

#include "producers/account.h"
#include "trace/writer.h"

/* One sequence, between two clears of its state. All zero is none. */
struct track_user {
	uint32_t sequence_id, clears;
};

struct track_set {
	struct account *account;
	struct map by_uuid; /* least recently used first */
	size_t bytes;
	/* Whose packet is being folded in, and whether a user has yet to clear its state or end. */
	struct track_user user;
	bool (*is_current)(const struct track_set *tracks, struct track_user user);
};

/* Whether a TrackDescriptor is of a counter whose deltas add up. */
bool track_adds_up(struct span descriptor);
/* False: out of memory. */
bool tracks_put(struct track_set *tracks, struct span descriptor);
/* Marks a track and its parents as recently used. True if its deltas add up. */
bool tracks_use(struct track_set *tracks, uint64_t uuid);
bool tracks_has(const struct track_set *tracks, uint64_t uuid);
/*
 * After a clear, a sequence describes a track again before it uses it. This forgets those that only
 * past users have had, oldest first, until at most `bytes` are left.
 */
void tracks_forget_unused(struct track_set *tracks, size_t bytes);
/* Forgets the least recently used until at most `bytes` are left. */
void tracks_trim(struct track_set *tracks, size_t bytes);
/* Time 0 is sorted before every event, and no cause for the timeline to start earlier. */
void tracks_write(const struct track_set *tracks, struct sequence *sequence, uint64_t time_ns);
