/* Looks into, and trims, pages that this kernel has just given, without decoding their events. */
#pragma once

#include "kernel/decode/format.h"

struct page_walker {
	struct page_layout layout;
	struct kbuffer *records;
	uint64_t time_offset_ns; /* the owner may set it; every time given or taken includes it */
};

/* False: out of memory. Releasing one that is all zero is fine. */
bool page_walker_init(struct page_walker *walker, const struct page_layout *layout);
void page_walker_release(struct page_walker *walker);

/* No event of the page is older. */
uint64_t raw_page_time(const struct page_walker *walker, const uint8_t *page);
/* Up to the end of its records. */
size_t raw_page_size(const struct page_walker *walker, const uint8_t *page);
/* Whether the kernel overwrote events just before this page. The second takes the mark off. */
bool raw_page_follows_loss(const struct page_walker *walker, const uint8_t *page);
bool raw_page_take_loss(const struct page_walker *walker, uint8_t *page);
void raw_page_each_id(struct page_walker *walker, uint8_t *page,
		      void (*visit)(void *context, unsigned id), void *context);
void raw_page_each_record(struct page_walker *walker, uint8_t *page,
			  void (*visit)(void *context, struct span record, uint64_t time_ns),
			  void *context);
size_t raw_page_count(struct page_walker *walker, uint8_t *page);
/* Removes the events before `time_ns`, and returns their number. */
size_t raw_page_trim(struct page_walker *walker, uint8_t *page, uint64_t time_ns);
