#include "report/read/clock_map.h"

#include <stdlib.h>

#include "base/array.h"
#include "protos/wire.h"

struct clock_link {
	int64_t own, trace;
};

struct linked_clock {
	ARRAY(struct clock_link) links; /* ascending */
};

void clock_map_init(struct clock_map *map, struct diagnostics *diagnostics)
{
	*map = (struct clock_map){ .diagnostics = diagnostics,
				   .clocks = MAP_OF(struct linked_clock) };
}

static void release_clock(void *value)
{
	free(((struct linked_clock *)value)->links.items);
}

void clock_map_clear(struct clock_map *map)
{
	map_clear(&map->clocks, release_clock);
}

static void add_link(struct clock_map *map, uint32_t id, struct clock_link link)
{
	struct linked_clock *clock =
		diagnostics_put(map->diagnostics, &map->clocks, KEY_OF(id), LIMIT_CLOCKS, "clocks");

	if (!clock ||
	    (clock->links.count && link.own <= clock->links.items[clock->links.count - 1].own))
		return;
	if (diagnostics_has_room(map->diagnostics, clock->links.count, LIMIT_CLOCK_SNAPSHOTS,
				 "clock snapshots"))
		diagnostics_check_memory(map->diagnostics, ARRAY_PUSH(&clock->links, link));
}

static bool is_linked(const struct clock_map *map, uint32_t clock)
{
	return map_find(&map->clocks, &clock, sizeof(clock));
}

/* The trace time of a snapshot: read from it, or else through a clock that an earlier one had. */
static bool moment_of(const struct clock_map *map, const struct clock_time *readings, size_t count,
		      int64_t *moment, bool *is_direct)
{
	for (size_t i = 0; i < count; i++) {
		*moment = readings[i].time;
		*is_direct = readings[i].clock == map->trace_clock;
		if (*is_direct)
			return true;
	}
	for (size_t i = 0; map->trace_clock && i < count; i++) {
		*moment = readings[i].time;
		if (readings[i].clock != CLOCK_OF_FTRACE &&
		    clock_map_convert(map, readings[i].clock, moment))
			return true;
	}
	return false;
}

void clock_map_add(struct clock_map *map, const struct clock_time *readings, size_t count,
		   uint32_t primary)
{
	int64_t moment;
	bool is_direct;

	if (primary && !map->was_declared) {
		if (primary != map->trace_clock)
			clock_map_clear(map);
		map->trace_clock = primary;
		map->was_declared = true;
	}
	for (size_t i = 0; !map->trace_clock && i < count; i++)
		if (readings[i].clock == ENUM_BuiltinClock_BUILTIN_CLOCK_BOOTTIME)
			map->trace_clock = readings[i].clock;
	if (!moment_of(map, readings, count, &moment, &is_direct))
		return;
	for (size_t i = 0; i < count; i++)
		if (is_direct || readings[i].clock == CLOCK_OF_FTRACE ||
		    !is_linked(map, readings[i].clock))
			add_link(map, readings[i].clock,
				 (struct clock_link){ readings[i].time, moment });
}

bool clock_map_is_identity(const struct clock_map *map, uint32_t clock)
{
	return clock == CLOCK_OF_TRACE || clock == map->trace_clock || !map->trace_clock;
}

bool clock_map_convert(const struct clock_map *map, uint32_t id, int64_t *time)
{
	if (clock_map_is_identity(map, id))
		return true;

	const struct linked_clock *clock = map_find(&map->clocks, &id, sizeof(id));
	if (!clock || !clock->links.count)
		return false;

	const struct clock_link *link = clock->links.items;
	for (size_t count = clock->links.count; count > 1; count -= count / 2)
		if (link[count / 2].own <= *time)
			link += count / 2;
	*time = time_clamp(*time - link->own + link->trace);
	return true;
}

int64_t clock_map_wall_time(const struct clock_map *map, int64_t trace_time)
{
	uint32_t id = ENUM_BuiltinClock_BUILTIN_CLOCK_REALTIME;
	const struct linked_clock *clock = map_find(&map->clocks, &id, sizeof(id));

	if (!clock || !clock->links.count)
		return 0;

	size_t at = 0;
	while (at + 1 < clock->links.count && clock->links.items[at + 1].trace <= trace_time)
		at++;
	return time_clamp(trace_time - clock->links.items[at].trace + clock->links.items[at].own);
}
