/* Takes one producer's chunks to the stream of the writer that wrote each. */
#pragma once

#include "producers/assembler.h"
#include "producers/channel.h"
#include "producers/service.h"

struct chunk_reader {
	/* The owner sets these four, and zeroes the rest. */
	struct service *service;
	struct account *account;
	struct origin *origin;
	const char *producer_name;

	uint8_t allowed_buffers[SERVICE_MOST_BUFFERS / 8];
	unsigned first_allowed_id;
	enum privilege privilege; /* the highest that its data sources give it */
	struct map streams;	  /* by writer id */
	LIST_OF(packet_stream) ended;
	unsigned ended_count;
	unsigned noted_losses; /* a bit for each enum producer_loss */
};

/* Buffer ids are the producer's: the index plus one. */
void chunk_reader_allow_buffer(struct chunk_reader *reader, unsigned buffer_id);
void chunk_reader_add_writer(struct chunk_reader *reader, uint64_t writer_id, uint64_t buffer_id);
void chunk_reader_end_writer(struct chunk_reader *reader, uint64_t writer_id);

void chunk_reader_take(struct chunk_reader *reader, const struct channel_chunk *about,
		       struct span payload);
/* For one that could not be read, or put down to any writer. */
void chunk_reader_discard(struct chunk_reader *reader);
/* `patches` is a ChunkToPatch message. */
void chunk_reader_patch(struct chunk_reader *reader, struct span patches);
/* After a scrape, a chunk that is missing will never come. */
void chunk_reader_skip_gaps(struct chunk_reader *reader);

/* Counts what is unfinished as lost. */
void chunk_reader_finish(struct chunk_reader *reader);
