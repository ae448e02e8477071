#include "kernel/raw_page.h"

#include "base/cleanup.h"
#include "tests/support/test.h"

#define PAGE_BYTES 4096

struct made_page {
	uint8_t bytes[PAGE_BYTES];
	size_t size, count;
	uint64_t times[PAGE_BYTES / 8];
};

static void put_word(struct made_page *page, uint32_t word)
{
	memcpy(page->bytes + page->size, &word, sizeof(word));
	page->size += sizeof(word);
}

/* Short and long events, whose ids count from 0, with long pauses among them. */
static void make_page(struct made_page *page, const struct page_layout *layout, uint64_t *random)
{
	uint64_t time = 1000;

	*page = (struct made_page){ .size = layout->data_offset };
	memcpy(page->bytes, &time, sizeof(time));
	while (page->size < PAGE_BYTES - 256) {
		uint32_t words = 1 + test_random(random) % 40;
		uint32_t delta = test_random(random) % 1000;

		if (test_random(random) % 8 == 0) {
			put_word(page, 30);
			put_word(page, 1);
			time += 1 << 27;
		}
		put_word(page, delta << 5 | (words > 28 ? 0 : words));
		if (words > 28)
			put_word(page, 4 * words + 4);
		put_word(page, page->count);
		page->size += 4 * (size_t)(words - 1);
		page->times[page->count++] = time += delta;
	}
	uint32_t commit = (page->size - layout->data_offset) | UINT32_C(1) << 31;
	memcpy(page->bytes + layout->commit_offset, &commit, sizeof(commit));
}

static void expect_next(void *context, unsigned id)
{
	ck_assert_uint_eq(id, (*(size_t *)context)++);
}

TEST_LOOP(trimming_takes_exactly_the_older_events_and_keeps_the_times_of_the_rest, 2)
{
	struct page_layout layout = { 0, 8, _i ? 16 : 12, PAGE_BYTES, _i ? 8 : 4 };
	AUTO(page_walker_release) struct page_walker walker = { 0 };
	struct made_page page;
	uint64_t random = 1;

	ck_assert(page_walker_init(&walker, &layout));
	for (int round = 0; round < 200; round++) {
		make_page(&page, &layout, &random);
		ck_assert(raw_page_take_loss(&walker, page.bytes));
		ck_assert(!raw_page_take_loss(&walker, page.bytes));
		ck_assert_uint_eq(raw_page_size(&walker, page.bytes), page.size);
		for (size_t gone = 0; gone < page.count;) {
			uint64_t time =
				page.times[gone + test_random(&random) % (page.count - gone)] +
				round % 2;
			size_t older = 0;

			time += time == page.times[gone];
			while (gone + older < page.count && page.times[gone + older] < time)
				older++;
			ck_assert_uint_eq(raw_page_trim(&walker, page.bytes, time), older);
			size_t next = gone += older;
			raw_page_each_id(&walker, page.bytes, expect_next, &next);
			ck_assert_uint_eq(next, page.count);
		}
	}
}
