#include "sdk/pool.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/macros.h"
#include "protos/wire.h"
#include "sdk/memory.h"
#include "sdk/runtime.h"

#define CHUNKS_PER_WAKE_UP 8
/* Chunks are taken from the front, so only a burst or a late recorder gets past this. */
#define HOT_SIZE (256 * KIB)

/* The queue is a stack that is only emptied whole. Its word is a count and the top's number. */
#define QUEUE_COUNT(word) ((word) >> 16)
#define QUEUE_TOP(word) ((word)&0xffff)

struct queued_chunk {
	uint32_t buffer;
	uint32_t next;
};

struct sdk_pool {
	struct shm shm;
	enum shm_layout layout;
	uint32_t chunks_per_page;
	uint32_t urgent_count; /* so many queued chunks cannot wait for the next round */
	uint32_t first_page;   /* where the search for a free chunk starts */
	uint32_t queue;
	bool resting;
	struct queued_chunk chunks[POOL_MAX_CHUNKS];
};

/* Chunks of about 4 KiB: each thread holds one, and traced stores even an empty one whole. */
static enum shm_layout layout_for(size_t page_size)
{
	return (enum shm_layout)(SHM_1_CHUNK + __builtin_ctzl(page_size / SHM_MIN_PAGE_SIZE));
}

struct sdk_pool *tracetap_pool_map(int fd, size_t page_size)
{
	struct stat status;
	int seals = fcntl(fd, F_GET_SEALS);

	/* Memory that could shrink would let its owner end the program with SIGBUS. */
	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &status) < 0 ||
	    status.st_size > (off_t)SHM_MAX_SIZE ||
	    !shm_sizes_are_valid((size_t)status.st_size, page_size))
		return NULL;

	struct shm shm = { .size = (size_t)status.st_size, .page_size = page_size };
	enum shm_layout layout = layout_for(page_size);
	uint32_t per_page = shm_word_chunk_count((uint32_t)layout << SHM_LAYOUT_SHIFT);
	uint32_t count = shm_page_count(&shm) * per_page;

	shm.base = tracetap_memory_map(fd, shm.size, HOT_SIZE);

	struct sdk_pool *pool = shm.base ? tracetap_memory_map(-1, sizeof(*pool), KIB) : NULL;
	if (!pool) {
		tracetap_memory_unmap(shm.base, shm.size);
		return NULL;
	}
	pool->shm = shm;
	pool->layout = layout;
	pool->chunks_per_page = per_page;
	pool->urgent_count = MAX(count / 4, 1);
	return pool;
}

void tracetap_pool_unmap(struct sdk_pool *pool)
{
	if (pool)
		tracetap_memory_unmap(pool->shm.base, pool->shm.size);
	tracetap_memory_unmap(pool, sizeof(*pool));
}

static void wake_if_resting(struct sdk_pool *pool)
{
	if (__atomic_exchange_n(&pool->resting, false, __ATOMIC_SEQ_CST))
		tracetap_runtime_wake();
}

bool tracetap_pool_claim(struct sdk_pool *pool, struct shm_chunk *chunk)
{
	uint32_t pages = shm_page_count(&pool->shm);
	uint32_t page = __atomic_load_n(&pool->first_page, __ATOMIC_RELAXED);

	for (uint32_t tried = 0; tried < pages; tried++, page = page + 1 < pages ? page + 1 : 0) {
		if (!shm_chunk_claim(&pool->shm, page, pool->layout, chunk))
			continue;
		__atomic_store_n(&pool->first_page, page, __ATOMIC_RELAXED);
		/* Only a recorder that scribbles on page headers can make this false. */
		return chunk->size ==
		       ((pool->shm.page_size - SHM_PAGE_HEADER_SIZE) / pool->chunks_per_page &
			~(size_t)3);
	}
	/* Idle threads may hold so many chunks that the queue never grows to a wake-up. */
	if (tracetap_pool_has_queue(pool))
		wake_if_resting(pool);
	return false;
}

void tracetap_pool_submit(struct sdk_pool *pool, const struct shm_chunk *chunk, uint32_t buffer)
{
	uint32_t number = chunk->page * pool->chunks_per_page + chunk->index;
	uint32_t word = __atomic_load_n(&pool->queue, __ATOMIC_RELAXED);
	uint32_t count;

	shm_chunk_complete(&pool->shm, chunk);
	__atomic_store_n(&pool->chunks[number].buffer, buffer, __ATOMIC_RELAXED);
	do {
		count = MIN(QUEUE_COUNT(word) + 1, POOL_MAX_CHUNKS);
		__atomic_store_n(&pool->chunks[number].next, QUEUE_TOP(word), __ATOMIC_RELAXED);
	} while (!__atomic_compare_exchange_n(&pool->queue, &word, count << 16 | number, true,
					      __ATOMIC_SEQ_CST, __ATOMIC_RELAXED));

	if (count == pool->urgent_count)
		tracetap_runtime_wake();
	else if (count >= CHUNKS_PER_WAKE_UP)
		wake_if_resting(pool);
}

bool tracetap_pool_has_queue(const struct sdk_pool *pool)
{
	return __atomic_load_n(&pool->queue, __ATOMIC_SEQ_CST) != 0;
}

static uint8_t *put_commit(const struct sdk_pool *pool, uint32_t number, uint8_t *out)
{
	uint8_t *body = wire_begin(out, FIELD_CommitDataRequest_chunks_to_move, 1);

	out = wire_put_number(body, FIELD_CommitDataRequest_ChunksToMove_page,
			      number / pool->chunks_per_page);
	out = wire_put_number(out, FIELD_CommitDataRequest_ChunksToMove_chunk,
			      number % pool->chunks_per_page);
	out = wire_put_number(out, FIELD_CommitDataRequest_ChunksToMove_target_buffer,
			      __atomic_load_n(&pool->chunks[number].buffer, __ATOMIC_RELAXED));
	wire_end(body, out, 1);
	return out;
}

uint8_t *tracetap_pool_put_commits(struct sdk_pool *pool, uint8_t *out)
{
	uint32_t word = __atomic_exchange_n(&pool->queue, 0, __ATOMIC_SEQ_CST);
	uint32_t number = QUEUE_TOP(word);
	uint32_t oldest = 0;

	for (uint32_t i = 0; i < QUEUE_COUNT(word); i++) {
		uint32_t older =
			__atomic_exchange_n(&pool->chunks[number].next, oldest, __ATOMIC_RELAXED);

		oldest = number;
		number = older;
	}
	for (uint32_t i = 0; i < QUEUE_COUNT(word); i++) {
		out = put_commit(pool, oldest, out);
		oldest = __atomic_load_n(&pool->chunks[oldest].next, __ATOMIC_RELAXED);
	}
	__atomic_store_n(&pool->resting, false, __ATOMIC_RELAXED);
	/* Going back to the start leaves the pages that were never needed untouched. */
	__atomic_store_n(&pool->first_page, 0, __ATOMIC_RELAXED);
	return out;
}

bool tracetap_pool_rest(struct sdk_pool *pool)
{
	__atomic_store_n(&pool->resting, true, __ATOMIC_SEQ_CST);
	return !tracetap_pool_has_queue(pool);
}
