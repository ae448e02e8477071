/* Turns times of the machine's clocks into times of the trace's own clock. */
#pragma once

#include "base/array.h"
#include "report/diagnostics.h"

#define CLOCK_OF_TRACE 0
/* Ids from here up to 127 belong to one sequence, so the map can use this one for its own end. */
#define CLOCK_FIRST_PRIVATE 64
#define CLOCK_OF_FTRACE CLOCK_FIRST_PRIVATE

struct clock_time {
	uint32_t clock;
	int64_t time;
};

/* Both ends are included. It is empty if `last` is below `first`. */
struct period {
	int64_t first, last;
};

#define NO_PERIOD ((struct period){ LIMIT_TIME, -1 })

static inline void period_widen(struct period *period, struct period other)
{
	period->first = MIN(period->first, other.first);
	period->last = MAX(period->last, other.last);
}

struct clock_map {
	struct diagnostics *diagnostics;
	struct map clocks;
	ARRAY(struct logged_time) readings; /* until clock_map_finish */
	uint32_t trace_clock;		    /* 0 until a snapshot decides it */
	bool was_declared;
};

void clock_map_init(struct clock_map *map, struct diagnostics *diagnostics);
void clock_map_clear(struct clock_map *map);
/* Readings of one moment. `primary` is the clock that the snapshot gives the trace, or 0. */
void clock_map_add(struct clock_map *map, const struct clock_time *readings, size_t count,
		   uint32_t primary);
/* Readings of about one moment, which count only for a clock that no snapshot relates. */
void clock_map_add_rough_pair(struct clock_map *map, const struct clock_time pair[2]);
/* Relates each clock to the trace's by the shortest chain of snapshots. Call it before the rest. */
void clock_map_finish(struct clock_map *map);
bool clock_map_is_identity(const struct clock_map *map, uint32_t clock);
/* By the last snapshot before the time, or else the first. False: no snapshot has the clock. */
bool clock_map_convert(const struct clock_map *map, uint32_t clock, int64_t *time);
/* Nanoseconds since 1970, or 0 if no snapshot tells. */
int64_t clock_map_wall_time(const struct clock_map *map, int64_t trace_time);

static inline int64_t time_clamp(int64_t time)
{
	return MIN(MAX(time, 0), LIMIT_TIME - 1);
}

static inline int64_t time_of_wire(uint64_t value)
{
	return time_clamp((int64_t)value);
}
