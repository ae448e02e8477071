#include "kernel/tracefs/ring_stats.h"

#include <stdlib.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"

/*  Times are seconds with six decimals. */
static uint64_t find_value(const char *text, const char *key)
{
	const char *line = strstr(text, key);
	char *end;

	if (!line)
		return 0;
	uint64_t value = strtoull(line + strlen(key), &end, 10);
	return *end == '.' ? value * NS_PER_S + strtoull(end + 1, NULL, 10) * NS_PER_US : value;
}

bool ring_stats_read(struct tracefs_instance *dir, unsigned cpu, struct ring_stats *stats)
{
	AUTO_FREE char *text = NULL;

	if (tracefs_read(dir, tracefs_path("per_cpu/cpu%u/stats", cpu).text, &text) <= 0)
		return false;
	*stats = (struct ring_stats){
		.entries = find_value(text, "entries:"),
		.bytes = find_value(text, "\nbytes:"),
		.read_events = find_value(text, "\nread events:"),
		.overrun = find_value(text, "\noverrun:"),
		.commit_overrun = find_value(text, "\ncommit overrun:"),
		.dropped_events = find_value(text, "\ndropped events:"),
		.oldest_event_ns = find_value(text, "\noldest event ts:"),
		.now_ns = find_value(text, "\nnow ts:"),
	};
	return true;
}

void ring_stats_add(struct ring_stats *sum, const struct ring_stats *more)
{
	sum->entries += more->entries;
	sum->bytes += more->bytes;
	sum->read_events += more->read_events;
	sum->overrun += more->overrun;
	sum->commit_overrun += more->commit_overrun;
	sum->dropped_events += more->dropped_events;
	sum->oldest_event_ns = MAX(sum->oldest_event_ns, more->oldest_event_ns);
	sum->now_ns = MAX(sum->now_ns, more->now_ns);
}
