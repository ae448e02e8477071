/* A value that changes over time, in 8 bytes a change. All zero is an empty one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/macros.h"

struct timeline_change {
	uint32_t offset; /* from its epoch's time */
	uint32_t value;
};

/* Starts where a change is too late for the offsets of the one before. */
struct timeline_epoch {
	int64_t time;
	uint32_t first;
};

struct timeline {
	struct timeline_change *changes;
	struct timeline_epoch *earlier_epochs;
	int64_t epoch_time; /* of the latest epoch */
	int64_t last_time;  /* of the last change, which may have left the cache */
	uint32_t epoch_first;
	uint32_t count, capacity, earlier_count;
	uint32_t last_found;
};

#define TIMELINE_NONE UINT32_MAX

void timeline_clear(struct timeline *timeline);
bool timeline_make_room(struct timeline *timeline, int64_t time);
int64_t timeline_earlier_time(const struct timeline *timeline, uint32_t index);
/*
 * The last change before `time`, or TIMELINE_NONE. It is quickest near the one found last, as when
 * walking through time.
 */
uint32_t timeline_find(struct timeline *timeline, int64_t time);
/* Forgets the changes before this one. False: out of memory. */
bool timeline_drop_before(struct timeline *timeline, uint32_t index);

static inline int64_t timeline_time(const struct timeline *timeline, uint32_t index)
{
	return index >= timeline->epoch_first
		       ? timeline->epoch_time + timeline->changes[index].offset
		       : timeline_earlier_time(timeline, index);
}

/* When the value stopped being this one. */
static inline int64_t timeline_end(const struct timeline *timeline, uint32_t index)
{
	return index + 1 < timeline->count ? timeline_time(timeline, index + 1) : INT64_MAX;
}

/* A time before the last change counts as that change's. False: out of memory. */
static inline bool timeline_add(struct timeline *timeline, int64_t time, uint32_t value)
{
	if (timeline->count)
		time = MAX(time, timeline->last_time);
	if (UNLIKELY(timeline->count == timeline->capacity ||
		     time - timeline->epoch_time > UINT32_MAX) &&
	    !timeline_make_room(timeline, time))
		return false;
	timeline->last_time = time;
	timeline->changes[timeline->count++] =
		(struct timeline_change){ (uint32_t)(time - timeline->epoch_time), value };
	return true;
}

/* timeline_time without its search, for indexes that only grow. `*epoch` starts at 0. */
static inline int64_t timeline_time_onwards(const struct timeline *timeline, uint32_t index,
					    uint32_t *epoch)
{
	const struct timeline_epoch *epochs = timeline->earlier_epochs;

	if (index >= timeline->epoch_first)
		return timeline_time(timeline, index);
	while (*epoch + 1 < timeline->earlier_count && epochs[*epoch + 1].first <= index)
		++*epoch;
	return epochs[*epoch].time + timeline->changes[index].offset;
}
