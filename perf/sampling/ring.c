#include "perf/sampling/ring.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/unaligned.h"
#include "base/units.h"

#define SAMPLE_TIME_AT 16
#define ROOM_BESIDE_COPY (2 * KIB)

int perf_ring_map(struct perf_ring *ring, size_t size, struct error *err)
{
	size_t page = sysconf(_SC_PAGESIZE);
	void *mapped = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_SHARED, ring->fd, 0);

	if (mapped == MAP_FAILED && errno == EPERM)
		return error_say(err, EPERM,
				 "cannot lock %s for each CPU; run with CAP_IPC_LOCK, raise "
				 "ulimit -l, or lower ring_buffer_pages",
				 units_size(size).text);
	if (mapped == MAP_FAILED)
		return error_set(err, errno, "map a ring of %s", units_size(size).text);
	ring->control = mapped;
	ring->data = (uint8_t *)mapped + page;
	ring->size = size;
	return 0;
}

void perf_ring_unmap(struct perf_ring *ring)
{
	if (ring->control)
		munmap(ring->control, ring->data + ring->size - (uint8_t *)ring->control);
	ring->control = NULL;
}

/* Records are multiples of 8 bytes, so no word wraps. */
static const uint8_t *word_at(const struct perf_ring *ring, size_t offset)
{
	return ring->data + ((ring->tail + offset) & (ring->size - 1));
}

static struct perf_event_header first_header(const struct perf_ring *ring)
{
	struct perf_event_header header;

	memcpy(&header, word_at(ring, 0), sizeof(header));
	return header;
}

/* A 32-bit kernel counts in 32 bits, so only differences are of use. */
static size_t load_head(struct perf_ring *ring)
{
	uint64_t head =
		__atomic_load_n((unsigned long *)&ring->control->data_head, __ATOMIC_ACQUIRE);
	size_t used = (uint32_t)(head - ring->tail);

	ring->head = ring->tail + used;
	if (used + ring->attributes->sample_stack_user + ROOM_BESIDE_COPY > ring->size)
		ring->full_at = ring->head;
	else if (ring->head != ring->full_at)
		ring->full_at = 0;
	return used;
}

static bool find_next(struct perf_ring *ring)
{
	if (ring->head == ring->tail)
		return false;

	struct perf_event_header header = first_header(ring);
	ring->next_time_ns = load64(word_at(
		ring, header.type == PERF_RECORD_SAMPLE ? SAMPLE_TIME_AT : header.size - 8));
	return true;
}

bool perf_ring_refresh(struct perf_ring *ring)
{
	load_head(ring);
	return find_next(ring);
}

struct perf_event_header perf_ring_peek(struct perf_ring *ring)
{
	return ring->head != ring->tail ? first_header(ring) : (struct perf_event_header){ 0 };
}

const struct perf_event_header *perf_ring_first(const struct perf_ring *ring, uint64_t *room)
{
	const uint8_t *start = word_at(ring, 0);
	size_t size = first_header(ring).size;
	size_t before_wrap = ring->data + ring->size - start;

	if (size <= before_wrap)
		return (const void *)start;
	memcpy(mempcpy(room, start, before_wrap), ring->data, size - before_wrap);
	return (const void *)room;
}

bool perf_ring_advance(struct perf_ring *ring)
{
	load_head(ring);
	ring->tail += MIN(MAX(first_header(ring).size, 8), ring->head - ring->tail);
	__atomic_store_n(&ring->control->data_tail, ring->tail, __ATOMIC_RELEASE);
	return find_next(ring);
}
