#include "procstats/poller.h"

#include <stdlib.h>

#include "trace/timestamp.h"

#define PROCESSES_PER_PACKET 32
#define LENGTH_SIZE 2
#define FIELD_ROOM (2 + WIRE_MAX_VARINT)
#define PROCESS_ROOM ((COUNTER_COUNT + 2) * FIELD_ROOM)

void poller_clear_cache(struct poller *poller)
{
	poller->cache.count = 0;
	poller->polls_cached = 0;
}

static int by_pid(const void *left, const void *right)
{
	return ((const struct sample *)left)->pid - ((const struct sample *)right)->pid;
}

static uint32_t changed_counters(const struct poller *poller, const struct sample *sample)
{
	const sample_list *cache = &poller->cache;
	const struct sample *old =
		cache->count ? bsearch(sample, cache->items, cache->count, sizeof(*old), by_pid)
			     : NULL;
	uint32_t changed = 0;

	for (unsigned i = 0; i < COUNTER_COUNT; i++)
		if (counters[i].group & poller->groups &&
		    !(old && old->present >> i & 1 && old->values[i] == sample->values[i]))
			changed |= 1U << i;
	return changed & sample->present;
}

static uint8_t *put_process(uint8_t *out, const struct sample *sample, uint32_t changed)
{
	if (!changed)
		return out;
	uint8_t *body = wire_begin(out, FIELD_ProcessStats_processes, LENGTH_SIZE);
	out = wire_put_number(body, FIELD_ProcessStats_Process_pid, (uint32_t)sample->pid);
	for (unsigned i = 0; i < COUNTER_COUNT; i++)
		if (changed >> i & 1)
			out = wire_put_number(out, counters[i].field, (uint64_t)sample->values[i]);
	wire_end(body, out, LENGTH_SIZE);
	return out;
}

static bool write_packet(struct poller *poller, const struct sample *samples, size_t count)
{
	uint8_t *out = sequence_reserve(&poller->sequence,
					TIMESTAMP_ROOM + FIELD_ROOM + count * PROCESS_ROOM);

	if (!out)
		return false;
	out = timestamp_put(out, poller->trace_config, samples[0].time_ns);
	uint8_t *body = wire_begin(out, FIELD_TracePacket_process_stats, LENGTH_SIZE);
	out = body;
	for (size_t i = 0; i < count; i++)
		out = put_process(out, &samples[i], changed_counters(poller, &samples[i]));
	wire_end(body, out, LENGTH_SIZE);
	return out == body || sequence_commit(&poller->sequence, out, 0);
}

static void fill_cache(struct poller *poller, const sample_list *samples)
{
	sample_list *cache = &poller->cache;

	cache->count = 0;
	if (!samples->count || !ARRAY_RESERVE(cache, samples->count))
		return;
	cache->count = samples->count;
	memcpy(cache->items, samples->items, cache->count * sizeof(cache->items[0]));
	qsort(cache->items, cache->count, sizeof(cache->items[0]), by_pid);
}

void poller_write(struct poller *poller, const sample_list *samples)
{
	bool is_whole = true;

	for (size_t first = 0, end = 0; first < samples->count; first = end) {
		while (end < MIN(samples->count, first + PROCESSES_PER_PACKET) &&
		       samples->items[end].time_ns == samples->items[first].time_ns)
			end++;
		is_whole &= write_packet(poller, samples->items + first, end - first);
	}
	if (is_whole && ++poller->polls_cached < poller->polls_per_cache)
		fill_cache(poller, samples);
	else
		poller_clear_cache(poller);
}
