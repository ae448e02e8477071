/*
 * What a producer and the service agree on apart from messages: the socket, the frame, and the
 * layout of the memory they share. Needs only libc.
 *
 * The memory is a run of pages. A page is a state word, then 1 to 14 equal chunks. A chunk is a
 * header, then fragments: a varint length and that many bytes of a TracePacket. It goes round
 * FREE -> BEING_WRITTEN -> COMPLETE (the producer's moves) -> BEING_READ -> FREE (the service's).
 * Either side can write anything at any time, so nothing here loops without a bound.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the shared memory is little-endian");

/* A frame is a little-endian uint32 length, then an IPCFrame. The limit includes the length. */
#define IPC_FRAME_HEADER_SIZE 4
#define IPC_FRAME_LIMIT ((size_t)128 << 10)
#define IPC_SERVICE_NAME "ProducerPort"

#define PRODUCER_SOCKET_VARIABLE "PERFETTO_PRODUCER_SOCK_NAME"
#define PRODUCER_SOCKET_RUN_DIRECTORY "/run/perfetto"
#define PRODUCER_SOCKET_IN_RUN PRODUCER_SOCKET_RUN_DIRECTORY "/traced-producer.sock"
#define PRODUCER_SOCKET_IN_TMP "/tmp/perfetto-producer"
#define ANDROID_SOCKET_DIRECTORY "/dev/socket"
#define PRODUCER_SOCKET_ON_ANDROID ANDROID_SOCKET_DIRECTORY "/traced_producer"

/* NULL if the environment names none. A leading '@' makes it an abstract name. */
static inline const char *producer_socket_chosen(void)
{
	const char *chosen = secure_getenv(PRODUCER_SOCKET_VARIABLE);

	return chosen && *chosen ? chosen : NULL;
}

/* The static file, which is built for Linux, runs on Android too. */
static inline bool sockets_are_androids(void)
{
#ifdef __ANDROID__
	return true;
#else
	return access(ANDROID_SOCKET_DIRECTORY, X_OK) == 0 && access("/system/bin", F_OK) == 0;
#endif
}

static inline const char *producer_socket_standard(void)
{
	if (sockets_are_androids())
		return PRODUCER_SOCKET_ON_ANDROID;
	return access(PRODUCER_SOCKET_RUN_DIRECTORY, X_OK) == 0 ? PRODUCER_SOCKET_IN_RUN
								: PRODUCER_SOCKET_IN_TMP;
}

static inline const char *producer_socket_path(void)
{
	return producer_socket_chosen() ?: producer_socket_standard();
}

/* Returns the size of the address, or 0 if the name is too long. */
static inline socklen_t producer_socket_address(struct sockaddr_un *address, const char *name)
{
	size_t length = strlen(name);

	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	if (length >= sizeof(address->sun_path))
		return 0;
	memcpy(address->sun_path, name, length);
	if (name[0] == '@')
		address->sun_path[0] = '\0';
	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
}

/* The bits of a TracePacket's sequence_flags. */
#define SEQUENCE_STATE_CLEARED 1
#define SEQUENCE_NEEDS_STATE 2

#define SHM_DEFAULT_SIZE ((size_t)256 << 10)
#define SHM_MAX_SIZE ((size_t)32 << 20)
#define SHM_DEFAULT_PAGE_SIZE ((size_t)4 << 10)
#define SHM_MIN_PAGE_SIZE ((size_t)4 << 10)
#define SHM_MAX_PAGE_SIZE ((size_t)32 << 10)
#define SHM_PAGE_HEADER_SIZE 8
#define SHM_CHUNK_HEADER_SIZE 8
#define SHM_MAX_CHUNKS_PER_PAGE 14
#define SHM_MAX_WRITER_ID 32767
#define SHM_MAX_FRAGMENTS 1023
#define SHM_MAX_LENGTH_SIZE 4	      /* of a fragment's varint */
#define SHM_DISCARD_PACKET 0x0fffffff /* as a length: drop this and the earlier fragments */
#define SHM_PATCH_SIZE 4	      /* patch offsets count from the end of the chunk header */

enum shm_state {
	SHM_FREE = 0,
	SHM_BEING_WRITTEN = 1,
	SHM_BEING_READ = 2,
	SHM_COMPLETE = 3,
};

enum shm_layout {
	SHM_UNPARTITIONED = 0,
	SHM_1_CHUNK = 1,
	SHM_2_CHUNKS = 2,
	SHM_4_CHUNKS = 3,
	SHM_7_CHUNKS = 4,
	SHM_14_CHUNKS = 5,
};

enum shm_chunk_flag {
	SHM_CONTINUES_FROM_PREVIOUS = 1,
	SHM_CONTINUES_ON_NEXT = 2,
	SHM_NEEDS_PATCHING = 4,
};

struct shm {
	uint8_t *base;
	size_t size;
	size_t page_size;
};

struct shm_chunk {
	uint8_t *start; /* of its header */
	uint32_t size;	/* with its header */
	uint32_t page;
	uint32_t index;
};

struct shm_chunk_header {
	uint32_t chunk_id;
	uint16_t writer_id;
	uint16_t fragments; /* those begun, so the last may be unfinished while BEING_WRITTEN */
	uint8_t flags;
};

#define SHM_LAYOUT_SHIFT 28
#define SHM_STATES_MASK ((UINT32_C(1) << SHM_LAYOUT_SHIFT) - 1)
#define SHM_FLAGS_SHIFT 10
#define SHM_SWAP_ATTEMPTS 1024

static inline bool shm_sizes_are_valid(size_t size, size_t page_size)
{
	return page_size >= SHM_MIN_PAGE_SIZE && page_size <= SHM_MAX_PAGE_SIZE &&
	       (page_size & (page_size - 1)) == 0 && size >= page_size && size <= SHM_MAX_SIZE &&
	       size % page_size == 0;
}

static inline uint32_t shm_page_count(const struct shm *shm)
{
	return shm->page_size ? (uint32_t)(shm->size / shm->page_size) : 0;
}

static inline uint32_t *shm_page_word(const struct shm *shm, uint32_t page)
{
	return (uint32_t *)(void *)(shm->base + page * shm->page_size);
}

/* `page` must be below shm_page_count(). */
static inline uint32_t shm_page_load(const struct shm *shm, uint32_t page)
{
	return __atomic_load_n(shm_page_word(shm, page), __ATOMIC_ACQUIRE);
}

/* 0 for a page that is unpartitioned or has a reserved layout. */
static inline uint32_t shm_word_chunk_count(uint32_t word)
{
	static const uint8_t counts[8] = { 0, 1, 2, 4, 7, 14 };

	return counts[word >> SHM_LAYOUT_SHIFT & 7];
}

static inline enum shm_state shm_word_state(uint32_t word, uint32_t index)
{
	return (enum shm_state)(word >> (2 * index) & 3);
}

static inline uint32_t shm_word_with_state(uint32_t word, uint32_t index, enum shm_state state)
{
	return (word & ~(UINT32_C(3) << (2 * index))) | (uint32_t)state << (2 * index);
}

/* Finds a chunk of a page whose word was `word`. False if that layout has no such chunk. */
static inline bool shm_chunk_locate(const struct shm *shm, uint32_t page, uint32_t word,
				    uint32_t index, struct shm_chunk *chunk)
{
	uint32_t count = shm_word_chunk_count(word);

	if (index >= count)
		return false;
	chunk->size = (uint32_t)(shm->page_size - SHM_PAGE_HEADER_SIZE) / count & ~UINT32_C(3);
	chunk->start = shm->base + page * shm->page_size + SHM_PAGE_HEADER_SIZE +
		       (size_t)index * chunk->size;
	chunk->page = page;
	chunk->index = index;
	return true;
}

/* False if the page has no such chunk, or the chunk is not in the state `from`. */
static inline bool shm_chunk_move(const struct shm *shm, uint32_t page, uint32_t index,
				  enum shm_state from, enum shm_state to, struct shm_chunk *chunk)
{
	if (page >= shm_page_count(shm))
		return false;
	uint32_t word = shm_page_load(shm, page);

	for (int attempt = 0; attempt < SHM_SWAP_ATTEMPTS; attempt++) {
		if (index >= shm_word_chunk_count(word) || shm_word_state(word, index) != from)
			return false;
		uint32_t next = shm_word_with_state(word, index, to);

		if ((next & SHM_STATES_MASK) == 0)
			next = 0; /* an empty page may be partitioned anew */
		if (__atomic_compare_exchange_n(shm_page_word(shm, page), &word, next, false,
						__ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
			return shm_chunk_locate(shm, page, word, index, chunk);
	}
	return false;
}

static inline uint8_t *shm_chunk_payload(const struct shm_chunk *chunk)
{
	return chunk->start + SHM_CHUNK_HEADER_SIZE;
}

static inline uint32_t shm_chunk_payload_size(const struct shm_chunk *chunk)
{
	return chunk->size - SHM_CHUNK_HEADER_SIZE;
}

/* Publishes everything written to the chunk before this call. */
static inline void shm_chunk_set_fragments(const struct shm_chunk *chunk, uint32_t fragments,
					   uint32_t flags)
{
	__atomic_store_n((uint16_t *)(void *)(chunk->start + 6),
			 (uint16_t)(fragments | flags << SHM_FLAGS_SHIFT), __ATOMIC_RELEASE);
}

static inline void shm_chunk_set_header(const struct shm_chunk *chunk,
					struct shm_chunk_header header)
{
	__atomic_store_n((uint32_t *)(void *)chunk->start, header.chunk_id, __ATOMIC_RELAXED);
	__atomic_store_n((uint16_t *)(void *)(chunk->start + 4), header.writer_id,
			 __ATOMIC_RELAXED);
	shm_chunk_set_fragments(chunk, header.fragments, header.flags);
}

/* Read the header first and the payload after it: all but the last fragment are then whole. */
static inline struct shm_chunk_header shm_chunk_header(const struct shm_chunk *chunk)
{
	uint16_t packed = __atomic_load_n((uint16_t *)(void *)(chunk->start + 6), __ATOMIC_ACQUIRE);

	return (struct shm_chunk_header){
		.chunk_id = __atomic_load_n((uint32_t *)(void *)chunk->start, __ATOMIC_RELAXED),
		.writer_id =
			__atomic_load_n((uint16_t *)(void *)(chunk->start + 4), __ATOMIC_RELAXED),
		.fragments = packed & SHM_MAX_FRAGMENTS,
		.flags = (uint8_t)(packed >> SHM_FLAGS_SHIFT),
	};
}

/* The producer's moves. */

/* Takes a free chunk of `page`, which gets `layout` if it has none. The header is not set. */
static inline bool shm_chunk_claim(const struct shm *shm, uint32_t page, enum shm_layout layout,
				   struct shm_chunk *chunk)
{
	uint32_t word = shm_page_load(shm, page);
	uint32_t first = (uint32_t)layout << SHM_LAYOUT_SHIFT | SHM_BEING_WRITTEN;

	if (word == 0 && __atomic_compare_exchange_n(shm_page_word(shm, page), &word, first, false,
						     __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
		return shm_chunk_locate(shm, page, first, 0, chunk);
	for (uint32_t index = 0; index < shm_word_chunk_count(word); index++)
		if (shm_word_state(word, index) == SHM_FREE &&
		    shm_chunk_move(shm, page, index, SHM_FREE, SHM_BEING_WRITTEN, chunk))
			return true;
	return false;
}

static inline bool shm_chunk_complete(const struct shm *shm, const struct shm_chunk *chunk)
{
	struct shm_chunk same;

	return shm_chunk_move(shm, chunk->page, chunk->index, SHM_BEING_WRITTEN, SHM_COMPLETE,
			      &same);
}

/* The service's moves. `page` and `index` may be anything that a producer sent. */

static inline bool shm_chunk_take(const struct shm *shm, uint32_t page, uint32_t index,
				  struct shm_chunk *chunk)
{
	return shm_chunk_move(shm, page, index, SHM_COMPLETE, SHM_BEING_READ, chunk);
}

static inline bool shm_chunk_free(const struct shm *shm, const struct shm_chunk *chunk)
{
	struct shm_chunk same;

	shm_chunk_set_header(chunk, (struct shm_chunk_header){ 0 });
	return shm_chunk_move(shm, chunk->page, chunk->index, SHM_BEING_READ, SHM_FREE, &same);
}
