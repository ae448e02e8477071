#include "report/read/clock_map.h"

#include <stdlib.h>

#include "base/array.h"
#include "protos/wire.h"

/* One moment, by a clock and by its parent. */
struct clock_link {
	int64_t own, parent;
};

struct linked_clock {
	uint32_t id;
	unsigned distance; /* 1 for the trace's clock, and 0 while it is unrelated to that */
	struct linked_clock *parent;
	bool has_exact_links;
	ARRAY(struct clock_link) links; /* ascending */
};

struct logged_time {
	struct linked_clock *clock;
	int64_t time;
	uint8_t count; /* of its snapshot's readings */
	bool is_exact;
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
	free(map->readings.items);
}

static void add_readings(struct clock_map *map, const struct clock_time *times, size_t count,
			 bool is_exact)
{
	size_t first = map->readings.count;

	if (!diagnostics_has_room(map->diagnostics, first, LIMIT_CLOCK_READINGS,
				  "clock readings") ||
	    !diagnostics_check_memory(map->diagnostics, ARRAY_RESERVE(&map->readings, count)))
		return;
	for (size_t i = 0; i < count; i++) {
		struct linked_clock *clock =
			diagnostics_put(map->diagnostics, &map->clocks, KEY_OF(times[i].clock),
					LIMIT_CLOCKS, "clocks");

		if (!map->trace_clock && times[i].clock == ENUM_BuiltinClock_BUILTIN_CLOCK_BOOTTIME)
			map->trace_clock = times[i].clock;
		if (!clock)
			continue;
		clock->id = times[i].clock;
		map->readings.items[map->readings.count++] =
			(struct logged_time){ clock, times[i].time, 0, is_exact };
		map->readings.items[first].count++;
	}
}

void clock_map_add(struct clock_map *map, const struct clock_time *readings, size_t count,
		   uint32_t primary)
{
	if (primary && !map->was_declared) {
		map->trace_clock = primary;
		map->was_declared = true;
	}
	add_readings(map, readings, count, true);
}

void clock_map_add_rough_pair(struct clock_map *map, const struct clock_time pair[2])
{
	add_readings(map, pair, 2, false);
}

#define FOR_EACH_SNAPSHOT(snapshot, map)                                               \
	/* NOLINTNEXTLINE(bugprone-macro-parentheses) */                               \
	for (const struct logged_time *snapshot = (map)->readings.items;               \
	     (snapshot) && (snapshot) < (map)->readings.items + (map)->readings.count; \
	     (snapshot) += (snapshot)->count)

/* Gives a parent to the unrelated clocks that share a snapshot with one at `distance`. */
static bool adopt_clocks(struct clock_map *map, unsigned distance)
{
	bool has_adopted = false;

	FOR_EACH_SNAPSHOT(snapshot, map)
	{
		struct linked_clock *parent = NULL;

		for (size_t i = 0; !parent && i < snapshot->count; i++)
			parent = snapshot[i].clock->distance == distance ? snapshot[i].clock : NULL;
		for (size_t i = 0; parent && i < snapshot->count; i++) {
			if (snapshot[i].clock->distance)
				continue;
			snapshot[i].clock->parent = parent;
			snapshot[i].clock->distance = distance + 1;
			has_adopted = true;
		}
	}
	return has_adopted;
}

static void add_link(struct clock_map *map, const struct logged_time *own, int64_t parent_time)
{
	struct linked_clock *clock = own->clock;

	if (own->is_exact && !clock->has_exact_links)
		clock->links.count = 0;
	clock->has_exact_links |= own->is_exact;
	if (own->is_exact == clock->has_exact_links &&
	    (!clock->links.count || own->time > clock->links.items[clock->links.count - 1].own))
		diagnostics_check_memory(
			map->diagnostics,
			ARRAY_PUSH(&clock->links, (struct clock_link){ own->time, parent_time }));
}

void clock_map_finish(struct clock_map *map)
{
	struct linked_clock *root =
		map_find(&map->clocks, &map->trace_clock, sizeof(map->trace_clock));

	if (root)
		root->distance = 1;
	for (unsigned distance = 1; adopt_clocks(map, distance);)
		distance++;
	FOR_EACH_SNAPSHOT(snapshot, map)
	for (size_t i = 0; i < snapshot->count; i++)
		for (size_t j = 0; j < snapshot->count; j++)
			if (snapshot[j].clock == snapshot[i].clock->parent)
				add_link(map, &snapshot[i], snapshot[j].time);
	free(map->readings.items);
	memset(&map->readings, 0, sizeof(map->readings));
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
	for (; clock && clock->links.count; clock = clock->parent) {
		const struct clock_link *link = clock->links.items;

		for (size_t count = clock->links.count; count > 1; count -= count / 2)
			if (link[count / 2].own <= *time)
				link += count / 2;
		*time = time_clamp(*time - link->own + link->parent);
	}
	return clock && clock->id == map->trace_clock;
}

int64_t clock_map_wall_time(const struct clock_map *map, int64_t trace_time)
{
	uint32_t id = ENUM_BuiltinClock_BUILTIN_CLOCK_REALTIME;
	const struct linked_clock *clock = map_find(&map->clocks, &id, sizeof(id));
	int64_t wall_time = id == map->trace_clock ? trace_time : 0;

	for (size_t i = 0; clock && i < clock->links.count; i++) {
		int64_t moment = clock->links.items[i].own;

		if (!clock_map_convert(map, id, &moment) || (i && moment > trace_time))
			break;
		wall_time = time_clamp(trace_time - moment + clock->links.items[i].own);
	}
	return wall_time;
}
