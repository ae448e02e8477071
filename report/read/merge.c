#include "report/read/merge.h"

#include <stdlib.h>

#include "base/units.h"

#define SPENT INT64_MAX /* the time of a run with no events left */

struct merge_slot {
	struct loaded_batch batch;
	uint32_t order;
	size_t runs_left;
	struct merge_slot *next_idle;
};

/* Ascending events of one batch. A batch that is out of order only makes for more runs. */
struct merge_run {
	struct event *next, *end;
	union {
		struct merge_slot *slot;
		size_t spent_before; /* spent runs form a list, from merge.spent_run */
	};
};

struct merge_node {
	int64_t time; /* of the run's next event */
	size_t run;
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
	free(merge->runs.items);
	free(merge->nodes);
	merge_init(merge, merge->batches);
}

/* Events with the same time keep the order of the trace. */
static bool wins_tie(const struct merge_run *a, const struct merge_run *b)
{
	return a->slot == b->slot ? a->next < b->next : a->slot->order < b->slot->order;
}

/* Plays a run's matches again. Who wins is random, so a mask picks the winner and no branch. */
static inline void play(struct merge *merge, size_t run, int64_t time)
{
	struct merge_node *nodes = merge->nodes;
	size_t at = merge->leaf_count + run;

	for (; at > 1; at /= 2) {
		struct merge_node rival = nodes[at ^ 1];
		int64_t loses = -(int64_t)(rival.time < time);

		nodes[at] = (struct merge_node){ time, run };
		if (UNLIKELY(rival.time == time) && time != SPENT)
			loses = -(int64_t)wins_tie(&merge->runs.items[rival.run],
						   &merge->runs.items[run]);
		time = MIN(time, rival.time);
		run ^= (run ^ rival.run) & (size_t)loses;
	}
	nodes[1] = (struct merge_node){ time, run };
}

/* Only when every leaf has a live run. */
static bool double_leaves(struct merge *merge)
{
	size_t leaf_count = MAX(2 * merge->leaf_count, 2);
	struct merge_node *nodes = reallocarray(merge->nodes, 2 * leaf_count, sizeof(*nodes));

	if (!nodes)
		return false;
	merge->memory +=
		(leaf_count - merge->leaf_count) * (2 * sizeof(*nodes) + sizeof(struct merge_run));
	merge->nodes = nodes;
	merge->leaf_count = leaf_count;
	for (size_t i = 0; i < 2 * leaf_count; i++)
		nodes[i] = (struct merge_node){ SPENT };
	for (size_t i = 0; i < merge->runs.count; i++)
		play(merge, i, merge->runs.items[i].next->time);
	return true;
}

static void add_run(struct merge *merge, struct merge_run run)
{
	size_t index = merge->runs.count;

	if (merge->live_runs < merge->runs.count) {
		index = merge->spent_run;
		merge->spent_run = merge->runs.items[index].spent_before;
		merge->runs.items[index] = run;
	} else if ((index == merge->leaf_count && !double_leaves(merge)) ||
		   !ARRAY_PUSH(&merge->runs, run)) {
		diagnostics_check_memory(merge->batches->diagnostics, false);
		return;
	}
	merge->live_runs++;
	run.slot->runs_left++;
	play(merge, index, run.next->time);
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
	if (diagnostics_check_memory(merge->batches->diagnostics,
				     slot && ARRAY_PUSH(&merge->slots, slot)))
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
		diagnostics_refuse(
			merge->batches->diagnostics, EFBIG,
			"putting its events in time order needs more than the limit of %s",
			units_size(LIMIT_OVERLAP_BYTES).text);
	slot->order = batch->order;
	progress_update(&merge->batches->diagnostics->progress, "analysing", merge->next_batch,
			merge->batches->all.count);

	struct event *events = slot->batch.list.events.items;
	size_t count = slot->batch.list.events.count;
	for (size_t start = 0, end = 1; start < count; start = end++) {
		while (end < count && events[end].time >= events[end - 1].time)
			end++;
		add_run(merge, (struct merge_run){ events + start, events + end, { slot } });
	}
	release_if_done(merge, slot);
}

static struct merge_run *winner(const struct merge *merge)
{
	return &merge->runs.items[merge->nodes[1].run];
}

static inline void drop_current(struct merge *merge)
{
	size_t index = merge->nodes[1].run;
	struct merge_run *run = winner(merge);
	int64_t time = SPENT;

	run->next++;
	merge->upcoming = run->end - run->next >= MERGE_UPCOMING ? run->next : NULL;
	if (LIKELY(run->next < run->end)) {
		time = run->next->time;
		/* There can be more runs than the processor's own prefetching follows. */
		__builtin_prefetch(run->next + MERGE_UPCOMING + 1);
	} else {
		run->slot->runs_left--;
		release_if_done(merge, run->slot);
		run->spent_before = merge->spent_run;
		merge->spent_run = index;
		merge->live_runs--;
	}
	play(merge, index, time);
}

const struct event *merge_next(struct merge *merge)
{
	const struct batches *batches = merge->batches;

	if (merge->has_current)
		drop_current(merge);
	while (merge->next_batch < batches->all.count && !batches->diagnostics->failure.code &&
	       (!merge->live_runs ||
		batches->all.items[merge->next_batch].first_time <= merge->nodes[1].time))
		start_batch(merge, &batches->all.items[merge->next_batch++]);
	merge->has_current = merge->live_runs && !batches->diagnostics->failure.code;
	if (!merge->has_current) {
		progress_erase(&batches->diagnostics->progress);
		return NULL;
	}

	/* Where two clock snapshots disagree, converted times can step back a little. */
	struct event *event = winner(merge)->next;
	event->time = merge->time = MAX(merge->time, event->time);
	/* A trace of many CPUs has more runs than the processor can follow by itself. */
	__builtin_prefetch(event + 3);
	return event;
}

const struct name *merge_symbol(const struct merge *merge, uint64_t index)
{
	return loaded_batch_symbol(&winner(merge)->slot->batch, index);
}
