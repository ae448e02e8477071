#include "ftrace/crash/marker_relay.h"

#include <unistd.h>

#include "base/unaligned.h"

#define RELAY_TAG 0x4d4b7474
#define COMMON_FIELDS_SIZE 8
/* Every kernel takes a raw marker of 1 KiB. */
#define LONGEST_RECORD 1000

struct relay_envelope {
	uint32_t tag; /* the raw marker's id */
	uint16_t cpu, size;
	uint64_t time_ns;
	uint8_t record[LONGEST_RECORD];
};

#define HEADER_SIZE offsetof(struct relay_envelope, record)

static struct marker_relay *relay_of(struct page_sink *pages)
{
	return CONTAINER_OF(pages, struct marker_relay, pages);
}

static void relay_record(void *context, struct span record, uint64_t time_ns)
{
	const struct marker_relay *relay = context;
	struct relay_envelope envelope = { RELAY_TAG, relay->cpu, MIN(record.size, LONGEST_RECORD),
					   time_ns - relay->walker->time_offset_ns };

	if (record.size < COMMON_FIELDS_SIZE || load16(record.data) != relay->marker_id)
		return;
	memcpy(envelope.record, record.data, envelope.size);
	/* It fails only if someone has stopped the buffer. */
	if (write(relay->fd, &envelope, HEADER_SIZE + envelope.size) < 0)
		return;
}

static void begin_pages(struct page_sink *pages, const struct cpu_pipe *pipe)
{
	struct marker_relay *relay = relay_of(pages);

	relay->cpu = pipe->cpu;
	relay->next->begin(relay->next, pipe);
}

static uint64_t relay_page(struct page_sink *pages, uint8_t *page)
{
	struct marker_relay *relay = relay_of(pages);

	if (relay->fd >= 0)
		raw_page_each_record(relay->walker, page, relay_record, relay);
	return relay->next->page(relay->next, page);
}

static void end_pages(struct page_sink *pages, const struct cpu_pipe *pipe)
{
	struct page_sink *next = relay_of(pages)->next;

	if (next->end)
		next->end(next, pipe);
}

struct page_sink *marker_relay_before(struct marker_relay *relay, struct page_sink *next)
{
	relay->pages = (struct page_sink){ begin_pages, relay_page, end_pages };
	relay->next = next;
	return &relay->pages;
}

bool relayed_marker_unwrap(struct span raw_record, struct relayed_marker *marker)
{
	const size_t before_record = COMMON_FIELDS_SIZE + HEADER_SIZE;
	struct relay_envelope envelope;

	if (raw_record.size < before_record)
		return false;
	memcpy(&envelope, raw_record.data + COMMON_FIELDS_SIZE, HEADER_SIZE);
	*marker =
		(struct relayed_marker){ envelope.cpu, envelope.time_ns,
					 span_of(raw_record.data + before_record, envelope.size) };
	return envelope.tag == RELAY_TAG &&
	       envelope.size <= MIN(LONGEST_RECORD, raw_record.size - before_record);
}

void relayed_marker_to_page(const struct relayed_marker *marker, const struct page_layout *layout,
			    uint8_t *page)
{
	/* The long form of a record: a word of zeros, and a length that counts itself. */
	uint32_t header[2] = { 0, sizeof(uint32_t) + marker->record.size };
	uint32_t commit = sizeof(header) + marker->record.size;

	memset(page, 0, layout->size);
	if (layout->data_offset + commit > layout->size)
		return;
	memcpy(page + layout->time_offset, &marker->time_ns, sizeof(marker->time_ns));
	memcpy(page + layout->commit_offset, &commit, sizeof(commit));
	memcpy(mempcpy(page + layout->data_offset, header, sizeof(header)), marker->record.data,
	       marker->record.size);
}
