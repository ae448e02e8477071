#include "trace/duration_queue.h"

#include <stdlib.h>

#define MOST_QUEUED 262144

void duration_queue_release(struct duration_queue *queue)
{
	free(queue->waiting.edges.items);
	free(queue->waiting.names.items);
	free(queue->spare.edges.items);
	free(queue->spare.names.items);
}

static void append(struct edge_list *list, struct queued_edge edge, struct span name)
{
	edge.order = (uint32_t)list->edges.count;
	edge.name_at = (uint32_t)list->names.count;
	edge.name_size = edge.rule ? (uint32_t)MIN(name.size, DURATION_NAME_SIZE) : 0;
	if (!ARRAY_RESERVE(&list->names, edge.name_size + 1) || !ARRAY_PUSH(&list->edges, edge))
		return;
	if (edge.name_size)
		memcpy(list->names.items + edge.name_at, name.data, edge.name_size);
	list->names.count += edge.name_size;
}

static int compare_edges(const void *left, const void *right)
{
	const struct queued_edge *a = left;
	const struct queued_edge *b = right;

	if (a->time_ns != b->time_ns)
		return a->time_ns < b->time_ns ? -1 : 1;
	return a->order < b->order ? -1 : 1;
}

/* At least `least` of them, whatever their times. */
static void apply_until(struct duration_queue *queue, uint64_t time_ns, size_t least)
{
	struct edge_list list = queue->waiting;

	if (!list.edges.count)
		return;
	queue->waiting = queue->spare;
	qsort(list.edges.items, list.edges.count, sizeof(*list.edges.items), compare_edges);
	for (size_t i = 0; i < list.edges.count; i++) {
		const struct queued_edge *edge = &list.edges.items[i];
		struct span name = span_of(list.names.items + edge->name_at, edge->name_size);

		if (edge->time_ns <= time_ns || i < least)
			queue->apply(queue, edge, name);
		else
			append(&queue->waiting, *edge, name);
	}
	list.edges.count = list.names.count = 0;
	queue->spare = list;
}

void duration_queue_add(struct duration_queue *queue, struct queued_edge edge, struct span name)
{
	if (queue->waiting.edges.count >= MOST_QUEUED)
		apply_until(queue, 0, MOST_QUEUED / 2);
	append(&queue->waiting, edge, name);
}

void duration_queue_advance(struct duration_queue *queue, uint64_t complete_ns)
{
	if (complete_ns <= queue->complete_ns)
		return;
	queue->complete_ns = complete_ns;
	apply_until(queue, complete_ns, 0);
}
