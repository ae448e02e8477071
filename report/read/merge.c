#include "report/read/merge.h"

#include <stdlib.h>

#include "base/units.h"

struct merge_slot {
	struct loaded_batch batch;
	uint32_t order;
	size_t runs_left;
	struct merge_slot *next_idle;
};

/* Ascending events of one batch. A batch that is out of order only makes for more runs. */
struct merge_run {
	int64_t time;
	struct event *next, *end;
	struct merge_slot *slot;
};

void merge_init(struct merge *merge, struct batches *batches)
{
	*merge = (struct merge){ .batches = batches };
}

void merge_clear(struct merge *merge)
{
	for (size_t i = 0; i < merge->slots.count; i++) {
		loaded_batch_clear(&merge->slots.items[i]->batch);
		free(merge->slots.items[i]);
	}
	free(merge->slots.items);
	free(merge->heap.items);
	merge_init(merge, merge->batches);
}

/* Events with the same time keep the order of the trace. */
static inline bool is_before(const struct merge_run *a, const struct merge_run *b)
{
	if (LIKELY(a->time != b->time))
		return a->time < b->time;
	return a->slot == b->slot ? a->next < b->next : a->slot->order < b->slot->order;
}

static void push_run(struct merge *merge, struct merge_run run)
{
	if (!trouble_check_memory(merge->batches->trouble, ARRAY_PUSH(&merge->heap, run)))
		return;

	struct merge_run *heap = merge->heap.items;
	size_t at = merge->heap.count - 1;
	for (; at > 0 && is_before(&run, &heap[(at - 1) / 2]); at = (at - 1) / 2)
		heap[at] = heap[(at - 1) / 2];
	heap[at] = run;
	run.slot->runs_left++;
}

static inline void replace_top(struct merge *merge, struct merge_run run)
{
	struct merge_run *heap = merge->heap.items;
	size_t count = merge->heap.count;
	size_t at = 0;

	for (size_t child = 1; child < count; at = child, child = 2 * child + 1) {
		child += child + 1 < count && is_before(&heap[child + 1], &heap[child]);
		if (!is_before(&heap[child], &run))
			break;
		heap[at] = heap[child];
	}
	heap[at] = run;
}

static void release_if_done(struct merge *merge, struct merge_slot *slot)
{
	if (slot->runs_left)
		return;
	slot->next_idle = merge->idle_slots;
	merge->idle_slots = slot;
}

static struct merge_slot *take_slot(struct merge *merge)
{
	struct merge_slot *slot = merge->idle_slots;

	if (slot) {
		merge->idle_slots = slot->next_idle;
		merge->memory -= loaded_batch_memory(&slot->batch);
		return slot;
	}
	slot = calloc(1, sizeof(*slot));
	if (trouble_check_memory(merge->batches->trouble, slot && ARRAY_PUSH(&merge->slots, slot)))
		return slot;
	free(slot);
	return NULL;
}

static void start_batch(struct merge *merge, struct batch *batch)
{
	struct merge_slot *slot = take_slot(merge);

	if (!slot || !batches_load(merge->batches, batch, &slot->batch))
		return;
	merge->memory += loaded_batch_memory(&slot->batch);
	if (merge->memory > LIMIT_OVERLAP_BYTES)
		trouble_refuse(merge->batches->trouble, EFBIG,
			       "putting its events in time order needs more than the limit of %s",
			       units_size(LIMIT_OVERLAP_BYTES).text);
	slot->order = batch->order;

	struct event *events = slot->batch.list.events.items;
	size_t count = slot->batch.list.events.count;
	for (size_t start = 0, end = 1; start < count; start = end++) {
		while (end < count && events[end].time >= events[end - 1].time)
			end++;
		push_run(merge, (struct merge_run){ events[start].time, events + start,
						    events + end, slot });
	}
	release_if_done(merge, slot);
}

static inline void drop_current(struct merge *merge)
{
	struct merge_run run = merge->heap.items[0];

	if (LIKELY(++run.next < run.end)) {
		run.time = run.next->time;
		/* With many CPUs there are more runs than the processor's own prefetching follows.
		 */
		__builtin_prefetch(run.next + 2);
	} else {
		run.slot->runs_left--;
		release_if_done(merge, run.slot);
		run = merge->heap.items[--merge->heap.count];
	}
	replace_top(merge, run);
}

const struct event *merge_next(struct merge *merge)
{
	const struct batches *batches = merge->batches;

	if (merge->has_current)
		drop_current(merge);
	while (merge->next_batch < batches->all.count && !batches->trouble->failure.code &&
	       (!merge->heap.count ||
		batches->all.items[merge->next_batch].first_time <= merge->heap.items[0].time))
		start_batch(merge, &batches->all.items[merge->next_batch++]);
	merge->has_current = merge->heap.count && !batches->trouble->failure.code;
	if (!merge->has_current)
		return NULL;

	/* Where two clock snapshots disagree, converted times can step back a little. */
	struct event *event = merge->heap.items[0].next;
	event->time = merge->time = MAX(merge->time, event->time);
	return event;
}

const struct name *merge_symbol(const struct merge *merge, uint64_t index)
{
	return loaded_batch_symbol(&merge->heap.items[0].slot->batch, index);
}
