/*
 * Producers' sequences, each with the state that its packets in the buffers rely on. They outlive
 * their writers for as long as a buffer holds any of those packets.
 */
#pragma once

#include "base/list.h"
#include "base/notes.h"
#include "producers/fast_path.h"
#include "producers/share.h"
#include "producers/state.h"

struct origins {
	struct writer *writer;
	struct notes *notes;
	struct map threads; /* of struct producer_thread, by sequence id */
	LIST_OF(origin) all;
	struct producer_thread *last_retired;
	size_t ended_count, sweep_at;
	bool is_incomplete;
};

/* One producer. Its sequences share their tracks. */
struct origin {
	/* Asks the producer to restart its incremental state; NULL once it has gone. */
	void (*ask_for_clear)(void *context);
	void *context;
	struct origins *origins;
	struct track_set tracks;
	struct fast_path fast_path;
	struct sequence sequence; /* for the tracks' descriptors */
	LIST_OF(producer_thread) threads;
	size_t ended_count;
	LIST_LINKS(origin) in_origins;
	int32_t pid;
	uint64_t newest_nested_ns;    /* when its newest thread in a container was heard of, or 0 */
	struct buffer_share shares[]; /* one for each buffer */
};

/* One writer of a producer, which is usually a thread. */
struct producer_thread {
	struct sequence sequence;
	struct origin *origin;
	struct buffer *buffer;
	struct buffer_share *share;
	uint64_t last_position; /* see buffer_position */
	uint32_t clears;	/* of its state, among the packets that have been folded in */
	int32_t nested_tid;
	bool has_ended, has_asked_for_clear, counts_deltas;
	struct producer_sequence state;
	LIST_LINKS(producer_thread) in_origin;
};

void origins_init(struct origins *origins, struct writer *writer, struct notes *notes);
void origins_introduce(struct origins *origins);
void origins_clear(struct origins *origins); /* after every origin has ended */

/* These give NULL when out of memory. */
struct origin *origin_begin(struct origins *origins, struct account *account, int32_t pid);
struct producer_thread *thread_begin(struct origin *origin, unsigned buffer);

/* False: the packet was lost, and the writer has counted its events. */
bool thread_write(struct producer_thread *thread, const struct producer_packet *packet,
		  struct span bytes, uint32_t events);
/* Writes the plain events at the front of a chunk's fragments, at most `most`. Returns how many. */
uint32_t thread_write_run(struct producer_thread *thread, struct span *fragments, uint32_t most);
void thread_end(struct producer_thread *thread);
void origin_end(struct origin *origin); /* after its threads */
