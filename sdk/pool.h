/* The memory shared with the recorder: any thread takes chunks and hands them in without a lock. */
#pragma once

#include "protos/shared_memory.h"

/* Every chunk has room for a packet of this size, so packets are never split or patched. */
#define POOL_MAX_PACKET 4000
#define POOL_MAX_CHUNKS (SHM_MAX_SIZE / SHM_MIN_PAGE_SIZE)

struct sdk_pool;

/* NULL if the memory is unusable. `fd` stays the caller's. */
struct sdk_pool *tracetap_pool_map(int fd, size_t page_size);
void tracetap_pool_unmap(struct sdk_pool *pool); /* NULL is fine */

bool tracetap_pool_claim(struct sdk_pool *pool, struct shm_chunk *chunk);
/* Completes a chunk and queues it for the next commit. */
void tracetap_pool_submit(struct sdk_pool *pool, const struct shm_chunk *chunk, uint32_t buffer);

/* The rest needs the library's lock. */

#define POOL_BYTES_PER_COMMIT 14

bool tracetap_pool_has_queue(const struct sdk_pool *pool);
/* Empties the queue into CommitDataRequest fields, oldest first. Returns their end. */
uint8_t *tracetap_pool_put_commits(struct sdk_pool *pool, uint8_t *out);
/* Asks writers for a wake-up once a few chunks are queued. False if some already are. */
bool tracetap_pool_rest(struct sdk_pool *pool);
