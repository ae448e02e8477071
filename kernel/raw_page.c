#include "kernel/raw_page.h"

#include <kbuffer.h>

#include "base/unaligned.h"

/* In the commit word: events were lost, and their number follows the records. */
#define LOSS_BITS (UINT32_C(3) << 30)
#define SIZE_BITS ((UINT32_C(1) << 27) - 1)
#define DELTA_SHIFT 5

bool page_walker_init(struct page_walker *walker, const struct page_layout *layout)
{
	walker->layout = *layout;
	walker->time_offset_ns = 0;
	walker->records = kbuffer_alloc(layout->word_size == 8 ? KBUFFER_LSIZE_8 : KBUFFER_LSIZE_4,
					KBUFFER_ENDIAN_LITTLE);
	return walker->records;
}

void page_walker_release(struct page_walker *walker)
{
	kbuffer_free(walker->records);
	walker->records = NULL;
}

uint64_t raw_page_time(const struct page_walker *walker, const uint8_t *page)
{
	return load64(page + walker->layout.time_offset) + walker->time_offset_ns;
}

size_t raw_page_size(const struct page_walker *walker, const uint8_t *page)
{
	const struct page_layout *layout = &walker->layout;

	return MIN(layout->data_offset + (load32(page + layout->commit_offset) & SIZE_BITS),
		   layout->size);
}

static void set_commit(const struct page_walker *walker, uint8_t *page, uint64_t commit)
{
	memcpy(page + walker->layout.commit_offset, &commit, walker->layout.word_size);
}

bool raw_page_follows_loss(const struct page_walker *walker, const uint8_t *page)
{
	return load32(page + walker->layout.commit_offset) & LOSS_BITS;
}

bool raw_page_take_loss(const struct page_walker *walker, uint8_t *page)
{
	uint32_t commit = load32(page + walker->layout.commit_offset);

	set_commit(walker, page, commit & ~LOSS_BITS);
	return commit & LOSS_BITS;
}

void raw_page_each_id(struct page_walker *walker, uint8_t *page,
		      void (*visit)(void *context, unsigned id), void *context)
{
	kbuffer_load_subbuffer(walker->records, page);
	for (const uint8_t *event = kbuffer_read_event(walker->records, NULL); event;
	     event = kbuffer_next_event(walker->records, NULL))
		visit(context, load16(event));
}

void raw_page_each_record(struct page_walker *walker, uint8_t *page,
			  void (*visit)(void *context, struct span record, uint64_t time_ns),
			  void *context)
{
	unsigned long long time_ns = 0;

	kbuffer_load_subbuffer(walker->records, page);
	for (const uint8_t *event = kbuffer_read_event(walker->records, &time_ns); event;
	     event = kbuffer_next_event(walker->records, &time_ns))
		visit(context, span_of(event, (size_t)kbuffer_event_size(walker->records)),
		      time_ns + walker->time_offset_ns);
}

static void count_record(void *count, unsigned id)
{
	(void)id;
	++*(size_t *)count;
}

size_t raw_page_count(struct page_walker *walker, uint8_t *page)
{
	size_t count = 0;

	raw_page_each_id(walker, page, count_record, &count);
	return count;
}

size_t raw_page_trim(struct page_walker *walker, uint8_t *page, uint64_t time_ns)
{
	uint8_t *records = page + walker->layout.data_offset;
	unsigned long long event_ns = 0;
	size_t count = 0;

	kbuffer_load_subbuffer(walker->records, page);
	const void *event = kbuffer_read_event(walker->records, &event_ns);
	for (; event && event_ns + walker->time_offset_ns < time_ns; count++)
		event = kbuffer_next_event(walker->records, &event_ns);
	if (!event) {
		set_commit(walker, page, 0);
		return count;
	}
	size_t start = (size_t)kbuffer_curr_index(walker->records);
	size_t size = (size_t)kbuffer_subbuffer_size(walker->records) - start;
	uint64_t page_ns = event_ns - (load32(records + start) >> DELTA_SHIFT);

	memmove(records, records + start, size);
	memcpy(page + walker->layout.time_offset, &page_ns, sizeof(page_ns));
	set_commit(walker, page, size);
	return count;
}
