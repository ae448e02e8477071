#include "report/summary/durations.h"

#include <stdlib.h>

#define MOST_EXACT 1024
#define BUCKET_BITS 10
#define BUCKETS (1U << BUCKET_BITS)
/* Octave 0 has one bucket for each value below BUCKETS. Each other covers one power of two. */
#define OCTAVES (64 - BUCKET_BITS + 1)

static unsigned shift_of(unsigned octave)
{
	return octave ? octave - 1 : 0;
}

static bool count_in_bucket(uint32_t **octaves, uint64_t ns)
{
	unsigned octave = ns < BUCKETS ? 0 : 64 - BUCKET_BITS - (unsigned)__builtin_clzll(ns);

	if (!octaves[octave] && !(octaves[octave] = calloc(BUCKETS, sizeof(uint32_t))))
		return false;
	octaves[octave][(ns >> shift_of(octave)) % BUCKETS]++;
	return true;
}

static bool switch_to_buckets(struct durations *durations)
{
	durations->octaves = calloc(OCTAVES, sizeof(uint32_t *));
	if (!durations->octaves)
		return false;
	for (size_t i = 0; i < durations->exact.count; i++)
		if (!count_in_bucket(durations->octaves, durations->exact.items[i]))
			return false;
	free(durations->exact.items);
	memset(&durations->exact, 0, sizeof(durations->exact));
	return true;
}

bool durations_add(struct durations *durations, uint64_t ns)
{
	if (durations->count == MOST_EXACT && !durations->octaves && !switch_to_buckets(durations))
		return false;
	if (durations->octaves ? !count_in_bucket(durations->octaves, ns)
			       : !ARRAY_PUSH(&durations->exact, ns))
		return false;
	durations->min = durations->count++ ? MIN(durations->min, ns) : ns;
	durations->max = MAX(durations->max, ns);
	durations->total += ns;
	return true;
}

void durations_clear(struct durations *durations)
{
	for (unsigned i = 0; durations->octaves && i < OCTAVES; i++)
		free(durations->octaves[i]);
	free(durations->octaves);
	free(durations->exact.items);
}

static uint64_t value_at(const struct durations *durations, uint64_t rank)
{
	if (!durations->octaves)
		return durations->exact.items[rank];
	for (unsigned octave = 0; octave < OCTAVES; octave++) {
		const uint32_t *buckets = durations->octaves[octave];

		for (unsigned i = 0; buckets && i < BUCKETS; rank -= buckets[i++]) {
			if (rank >= buckets[i])
				continue;

			uint64_t width = UINT64_C(1) << shift_of(octave);
			uint64_t middle = (octave ? BUCKETS + i : i) * width + width / 2;
			return MIN(MAX(middle, durations->min), durations->max);
		}
	}
	return durations->max;
}

static int compare_numbers(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left;
	uint64_t b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

uint64_t durations_percentile(struct durations *durations, unsigned percent)
{
	if (!durations->count)
		return 0;
	if (!durations->octaves)
		qsort(durations->exact.items, durations->exact.count, sizeof(uint64_t),
		      compare_numbers);

	uint64_t position = (durations->count - 1) * percent;
	uint64_t low = value_at(durations, position / 100);
	uint64_t part = position % 100;
	uint64_t gap = part ? value_at(durations, position / 100 + 1) - low : 0;
	return low + gap / 100 * part + (gap % 100 * part + 50) / 100;
}

json_t *durations_describe(struct durations *durations, json_t *object)
{
	json_t *figures = json_pack("{so so so so so}", "count", json_of_count(durations->count),
				    "total_ns", json_of_count(durations->total), "p50_ns",
				    json_of_count(durations_percentile(durations, 50)), "p99_ns",
				    json_of_count(durations_percentile(durations, 99)), "max_ns",
				    json_of_count(durations->max));

	return json_joined(object, figures);
}

/* How many are below `ns`. They must be sorted. */
static uint64_t count_below(const struct durations *durations, uint64_t ns)
{
	return PARTITION_POINT(durations->count, i, value_at(durations, i) < ns);
}

json_t *durations_histogram_json(struct durations *durations)
{
	uint64_t from = durations_percentile(durations, 0);
	json_t *classes = json_array();
	unsigned octaves = 64 - (unsigned)__builtin_clzll(durations->max / MAX(from, 1) | 1);
	/* Each class ends 1/2^shift above its start: finer for a narrow range, and never over 64.
	 */
	unsigned shift = octaves < 16 ? (unsigned)__builtin_clz(octaves) - 27 : 0;

	for (uint64_t below = 0; below < durations->count;) {
		uint64_t to = from + MAX(from >> shift, 1);
		uint64_t count = count_below(durations, to) - below;

		json_list_add(&classes,
			      json_pack("{so so so}", "from_ns", json_of_count(from), "to_ns",
					json_of_count(to), "count", json_of_count(count)));
		below += count;
		from = to;
	}
	return classes;
}
