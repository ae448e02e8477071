#include "perf/sampling/sample_record.h"

#include "base/unaligned.h"

struct record_words {
	const uint64_t *next, *end;
	bool is_short;
};

static const uint64_t *take_words(struct record_words *words, uint64_t count)
{
	const uint64_t *taken = words->next;

	words->is_short |= count > (uint64_t)(words->end - words->next);
	words->next = words->is_short ? words->end : words->next + count;
	return taken;
}

static uint64_t take_word(struct record_words *words)
{
	const uint64_t *word = take_words(words, 1);

	return words->is_short ? 0 : *word;
}

bool sample_record_parse(const struct perf_event_header *header,
			 const struct perf_event_attr *attributes, struct sample_record *sample)
{
	const uint64_t *start = (const uint64_t *)(const void *)header;
	struct record_words words = { start + 1, start + MAX(header->size / 8, 1) };
	uint64_t parts = attributes->sample_type;
	uint64_t ids = take_word(&words);

	*sample = (struct sample_record){ (int32_t)ids, (int32_t)(ids >> 32), take_word(&words) };
	if (parts & PERF_SAMPLE_READ) {
		sample->count_count = take_word(&words);
		sample->counts = take_words(&words, sample->count_count);
	}
	if (parts & PERF_SAMPLE_CALLCHAIN) {
		sample->chain_size = take_word(&words);
		sample->chain = take_words(&words, sample->chain_size);
	}
	if (parts & PERF_SAMPLE_RAW) {
		const uint8_t *at = (const uint8_t *)words.next;
		uint32_t size = (uint32_t)take_word(&words);

		take_words(&words, ((uint64_t)size + 3) / 8);
		sample->raw = span_of(at + sizeof(size), size);
	}
	if (parts & PERF_SAMPLE_REGS_USER) {
		sample->abi = take_word(&words);
		sample->registers = take_words(
			&words,
			sample->abi ? __builtin_popcountll(attributes->sample_regs_user) : 0);
	}

	uint64_t room = parts & PERF_SAMPLE_STACK_USER ? take_word(&words) : 0;
	if (room) {
		const uint64_t *copy = take_words(&words, room / 8);
		uint64_t filled = take_word(&words);

		sample->stack = span_of(copy, MIN(filled, room / 8 * 8));
	}
	return !words.is_short;
}
