/* Beginnings and ends come from one CPU or thread after another, and wait here to be put in order.
 */
#pragma once

#include "trace/duration_watch.h"

struct queued_edge {
	uint64_t time_ns;
	uint16_t action, cpu; /* the caller's */
	struct duration_key key;
	const struct duration_rule *rule;
	int32_t pid, tid;
	uint32_t order, name_at, name_size; /* the queue's */
};

struct edge_list {
	ARRAY(struct queued_edge) edges;
	ARRAY(uint8_t) names;
};

/* The owner sets `apply`, and zeroes the rest. */
struct duration_queue {
	void (*apply)(struct duration_queue *queue, const struct queued_edge *edge,
		      struct span name);
	struct edge_list waiting, spare;
	uint64_t complete_ns;
};

void duration_queue_release(struct duration_queue *queue);
/* The name is kept only if the edge has a rule. A queue that is full is applied first. */
void duration_queue_add(struct duration_queue *queue, struct queued_edge edge, struct span name);
/* Applies the edges up to this time, before which no more will come. */
void duration_queue_advance(struct duration_queue *queue, uint64_t complete_ns);

static inline struct duration_start queued_edge_start(const struct queued_edge *edge,
						      struct span name)
{
	return (struct duration_start){ edge->rule, name, edge->pid, edge->tid, edge->time_ns };
}
