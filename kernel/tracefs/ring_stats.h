/* The kernel's counters for one CPU's ring buffer. */
#pragma once

#include "kernel/tracefs/tracefs.h"

struct ring_stats {
	uint64_t entries, bytes, read_events;
	uint64_t overrun, commit_overrun, dropped_events;
	uint64_t oldest_event_ns, now_ns; /* in the trace clock, to a microsecond */
};

/* False, and `stats` is unchanged, if they cannot be read. */
bool ring_stats_read(struct tracefs_instance *dir, unsigned cpu, struct ring_stats *stats);
/* Adds another buffer of the same CPU. */
void ring_stats_add(struct ring_stats *sum, const struct ring_stats *more);

static inline uint64_t ring_stats_lost(const struct ring_stats *stats)
{
	return stats->overrun + stats->commit_overrun + stats->dropped_events;
}
