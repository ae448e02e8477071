#include "report/replay/timeline.h"

#include <stdlib.h>

#define MOST_CHANGES (UINT32_MAX / 2)

void timeline_clear(struct timeline *timeline)
{
	free(timeline->changes);
	free(timeline->earlier_epochs);
	*timeline = (struct timeline){ 0 };
}

static bool start_epoch(struct timeline *timeline, int64_t time)
{
	uint32_t count = timeline->earlier_count;

	/* The array is full at each power of two. */
	if (!(count & (count - 1))) {
		struct timeline_epoch *epochs = reallocarray(
			timeline->earlier_epochs, MAX(2 * (size_t)count, 1), sizeof(*epochs));

		if (!epochs)
			return false;
		timeline->earlier_epochs = epochs;
	}
	timeline->earlier_epochs[timeline->earlier_count++] =
		(struct timeline_epoch){ timeline->epoch_time, timeline->epoch_first };
	timeline->epoch_time = time;
	timeline->epoch_first = timeline->count;
	return true;
}

bool timeline_make_room(struct timeline *timeline, int64_t time)
{
	/* By a quarter: with thousands of timelines, their unused room counts. */
	if (timeline->count == timeline->capacity) {
		uint32_t capacity = timeline->capacity + timeline->capacity / 4 + 7;
		struct timeline_change *changes =
			capacity < MOST_CHANGES
				? reallocarray(timeline->changes, capacity, sizeof(*changes))
				: NULL;

		if (!changes)
			return false;
		timeline->changes = changes;
		timeline->capacity = capacity;
	}
	if (!timeline->count)
		timeline->epoch_time = time;
	return time - timeline->epoch_time <= UINT32_MAX || start_epoch(timeline, time);
}

int64_t timeline_earlier_time(const struct timeline *timeline, uint32_t index)
{
	uint32_t low = 0;

	for (uint32_t high = timeline->earlier_count; high - low > 1;) {
		uint32_t middle = low + (high - low) / 2;

		if (timeline->earlier_epochs[middle].first <= index)
			low = middle;
		else
			high = middle;
	}
	return timeline->earlier_epochs[low].time + timeline->changes[index].offset;
}

uint32_t timeline_find(struct timeline *timeline, int64_t time)
{
	uint32_t low = timeline->last_found;
	uint32_t high = low + 1;

	if (!timeline->count)
		return TIMELINE_NONE;
	for (uint32_t stride = 1; timeline_time(timeline, low) >= time; stride *= 2) {
		if (!low)
			return TIMELINE_NONE;
		high = low;
		low -= MIN(stride, low);
	}
	for (uint32_t stride = 1; high < timeline->count && timeline_time(timeline, high) < time;
	     stride *= 2) {
		low = high;
		high += MIN(stride, timeline->count - high);
	}
	while (high - low > 1) {
		uint32_t middle = low + (high - low) / 2;

		if (timeline_time(timeline, middle) < time)
			low = middle;
		else
			high = middle;
	}
	return timeline->last_found = low;
}

bool timeline_drop_before(struct timeline *timeline, uint32_t index)
{
	struct timeline kept = { 0 };
	bool has_memory = true;

	for (uint32_t i = index; has_memory && i < timeline->count; i++)
		has_memory =
			timeline_add(&kept, timeline_time(timeline, i), timeline->changes[i].value);
	timeline_clear(timeline);
	*timeline = kept;
	return has_memory;
}
