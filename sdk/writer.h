/* One packet sequence: what one thread writes into one recording. */
#pragma once

#include "base/macros.h"
#include "protos/wire.h"
#include "sdk/pool.h"

#define WRITER_KEY_BITS 10
#define WRITER_KEYS (1U << WRITER_KEY_BITS)
#define WRITER_KEY_LIMIT (WRITER_KEYS * 3 / 4)

enum writer_loss {
	LOSS_NONE,
	LOSS_UNREPORTED,
	LOSS_REPORTED, /* at the end of the last chunk; the next packet still has to say so */
};

/* A name or a track that the sequence has declared since its state was last cleared. */
struct declared {
	uint64_t key;
	uint64_t value; /* a name's iid, or an incremental counter's last total */
};

struct sdk_writer {
	uint8_t *cursor, *end; /* equal while there is no chunk */
	struct shm_chunk chunk;
	uint32_t fragments;
	uint32_t next_chunk_id;
	uint32_t epoch; /* of the recording, when the state was cleared; 0 asks for a new clear */
	enum writer_loss loss;
	uint64_t retry_ns;

	/* Slices on the thread's track stay paired across a loss. */
	uint64_t unwritten_begins; /* a bit for each open slice, the innermost lowest */
	uint32_t owed_ends;
	uint64_t owed_end_ns;

	struct sdk_pool *pool;
	uint32_t recording_serial;
	uint32_t thread_serial;
	uint32_t buffer;
	uint16_t id;
	bool has_packets;

	uint32_t last_iid;
	uint32_t declared_count;
	struct declared declared[WRITER_KEYS];
};

/* False if shared memory is full: the loss is then noted, and a clear is asked for. */
bool tracetap_writer_next_chunk(struct sdk_writer *writer, uint64_t now);
void tracetap_writer_note_loss(struct sdk_writer *writer);
/* Hands in the last chunk. False if there is a loss and nowhere to report it. */
bool tracetap_writer_close(struct sdk_writer *writer);

static inline bool writer_has_room(const struct sdk_writer *writer, size_t room)
{
	return LIKELY((uintptr_t)writer->end - (uintptr_t)writer->cursor >= room);
}

/* Returns where to write a packet of at most `room` bytes, or NULL. */
static inline uint8_t *writer_begin(struct sdk_writer *writer, size_t room, size_t length_size,
				    uint64_t now)
{
	if (!writer_has_room(writer, room + length_size) &&
	    !tracetap_writer_next_chunk(writer, now))
		return NULL;
	return writer->cursor + length_size;
}

/*
 * The recorder takes all but the last fragment of an open chunk, so the count always includes one
 * that has not been written yet. Each event is thus safe from a crash as soon as this returns.
 */
static inline void writer_end(struct sdk_writer *writer, uint8_t *end, size_t length_size)
{
	wire_end(writer->cursor + length_size, end, length_size);
	writer->cursor = end;
	shm_chunk_set_fragments(&writer->chunk, ++writer->fragments, 0);
}

/* The key's entry, or the empty one where it belongs. */
static inline struct declared *writer_find(struct sdk_writer *writer, uint64_t key)
{
	uint32_t at = (uint32_t)(key >> (64 - WRITER_KEY_BITS));

	while (writer->declared[at].key != (key | 1) && writer->declared[at].key != 0)
		at = (at + 1) % WRITER_KEYS;
	return &writer->declared[at];
}

/* Finds or adds a key; a new one has the value 0. The caller keeps the table from filling. */
static inline struct declared *writer_declare(struct sdk_writer *writer, uint64_t key, bool *is_new)
{
	struct declared *declared = writer_find(writer, key);

	*is_new = declared->key == 0;
	writer->declared_count += *is_new;
	declared->key = key | 1;
	return declared;
}
