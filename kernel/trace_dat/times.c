#include "kernel/trace_dat/times.h"

#include "base/unaligned.h"

#define DELTA_BITS 27
#define MOST_DELTA ((UINT32_C(1) << DELTA_BITS) - 1)

enum {
	TYPE_LONG_EVENT = 0,
	TYPE_PADDING = 29,
	TYPE_TIME_EXTEND = 30,
	TYPE_TIME_ABSOLUTE = 31,
};

static uint64_t to_host_time(const dat_clock_samples *samples, bool interpolates, uint64_t time)
{
	size_t low = 0;

	if (samples->count < 2)
		return samples->count ? time + (uint64_t)samples->items[0].offset : time;
	for (size_t high = samples->count - 1; high - low > 1;) {
		size_t middle = (low + high) / 2;

		*(samples->items[middle].time <= time ? &low : &high) = middle;
	}

	const struct dat_clock_sample *before = &samples->items[low];
	const struct dat_clock_sample *after = before + 1;
	double change = 0;

	if (interpolates && after->time > before->time)
		change = (double)(int64_t)((uint64_t)after->offset - (uint64_t)before->offset) *
			 (double)(int64_t)(time - before->time) /
			 (double)(after->time - before->time);
	return (time * before->scaling >> before->fraction) + (uint64_t)before->offset +
	       (uint64_t)(int64_t)MAX(MIN(change, 0x1p62), -0x1p62);
}

static uint64_t correct(const struct dat_file *file, uint32_t cpu, uint64_t time)
{
	if (cpu < file->guest_clocks.count)
		time = to_host_time(&file->guest_clocks.items[cpu], file->interpolates, time);
	if (!file->tsc_multiplier)
		return time;

	/* The product has 96 bits. */
	uint64_t low = (time & UINT32_MAX) * file->tsc_multiplier;
	uint64_t high = (time >> 32) * file->tsc_multiplier;
	return file->tsc_shift <= 32 ? (high << (32 - file->tsc_shift)) + (low >> file->tsc_shift)
				     : (high + (low >> 32)) >> (file->tsc_shift - 32);
}

static void put_word(uint8_t *at, uint64_t value)
{
	uint32_t word = (uint32_t)value;

	memcpy(at, &word, sizeof(word));
}

/* Where a distance outgrows its field, the events after it make up the rest. */
void dat_correct_times(const struct dat_file *file, uint32_t cpu, uint8_t *page, size_t page_size)
{
	if (!file->tsc_multiplier && cpu >= file->guest_clocks.count)
		return;

	uint64_t raw = load64(page);
	uint64_t written = correct(file, cpu, raw);
	size_t at = 8 + file->word_size;
	size_t end = MIN(at + (load32(page + 8) & MOST_DELTA), page_size);

	memcpy(page, &written, sizeof(written));
	while (at + 8 <= end) {
		uint32_t type = load32(page + at) & 31;
		uint64_t delta = load32(page + at) >> 5;
		uint32_t word = load32(page + at + 4);

		if (type >= TYPE_TIME_EXTEND)
			delta += (uint64_t)word << DELTA_BITS;
		else if ((type == TYPE_PADDING && !delta) ||
			 ((type == TYPE_PADDING || type == TYPE_LONG_EVENT) &&
			  (!word || word > end - at)))
			return;
		raw = type == TYPE_TIME_ABSOLUTE ? delta : raw + delta;

		uint64_t time = correct(file, cpu, raw);
		delta = time > written ? time - written : 0;
		if (type >= TYPE_TIME_EXTEND) {
			put_word(page + at + 4, delta >> DELTA_BITS);
			type = TYPE_TIME_EXTEND;
		} else {
			/* Padding with no distance would end the page. */
			delta = MAX(MIN(delta, MOST_DELTA), (uint64_t)(type == TYPE_PADDING));
		}
		put_word(page + at, delta << 5 | type);
		written += delta;
		at += type == TYPE_TIME_EXTEND
			      ? 8
			      : 4 + (type == TYPE_PADDING || type == TYPE_LONG_EVENT ? word
										     : 4 * type);
	}
}
