/*
 * Turns one writer's chunks into its packets, in order and once each. Chunks are read as they come;
 * a copy is held only of one that awaits patches, or of one whose turn has not come.
 */
#pragma once

#include "producers/account.h"
#include "protos/shared_memory.h"

#define LARGEST_PACKET (32 * MIB)

/* A private copy: the producer can change the original at any time. */
struct chunk_copy {
	struct shm_chunk_header header;
	struct span payload;
	bool is_complete; /* else its last fragment is still being written */
};

enum producer_loss {
	LOSS_PRODUCER_FULL, /* the producer had no room in its shared memory */
	LOSS_MISSING_PART,  /* a chunk, a patch or the end of a packet never came */
	LOSS_MALFORMED,
	LOSS_FORBIDDEN,
	LOSS_NOT_CHOSEN,
	LOSS_NO_MEMORY,
	LOSS_FLOOD,
	LOSS_SLOW_RECORDING, /* the relay dropped chunks, to keep up for other recordings */
	LOSS_NO_RELAY,
	LOSS_NO_SLOT,  /* libtracetap had none left for this recording */
	LOSS_NO_STATE, /* the packet is in the trace, but an importer will skip it */
	LOSS_KINDS,
};

enum assembler_state {
	BETWEEN_PACKETS,
	JOINING_PACKET,
	SKIPPING_PACKET,
};

struct assembler {
	/* The owner sets these four, and zeroes the rest. */
	/* May take up to `most` whole packets, each after its length; returns how many. Or NULL. */
	uint32_t (*run)(struct assembler *assembler, struct span *fragments, uint32_t most);
	void (*packet)(struct assembler *assembler, struct span packet);
	void (*lost)(struct assembler *assembler, enum producer_loss cause);
	struct account *account;

	uint32_t next_id;
	uint32_t fragments_read, bytes_read; /* of chunk next_id */
	uint32_t commits_due;		     /* chunks that scraping has read to their end */
	enum assembler_state state;
	struct user_bytes joined;
	struct map held; /* by chunk id */
	size_t held_bytes;
	unsigned held_ending; /* those that are more than the middle of one packet */
};

void assembler_commit(struct assembler *assembler, const struct chunk_copy *chunk);
/* Chunks are scraped in the order of their ids. On the last chance, nothing is waited for. */
void assembler_scrape(struct assembler *assembler, const struct chunk_copy *chunk,
		      bool is_last_chance);
/* `patches` is a ChunkToPatch message. False: it was not applied in full. */
bool assembler_patch(struct assembler *assembler, struct span patches);
/* Stops waiting for chunks that are missing. */
void assembler_skip_gaps(struct assembler *assembler);
/* Delivers what it can, reports the rest as lost, and frees all. It may then be used afresh. */
void assembler_finish(struct assembler *assembler);
