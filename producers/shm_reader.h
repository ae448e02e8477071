/*
 * Moves one producer's packets from its shared memory into the buffers. A commit or a scrape is a
 * job done in small steps, so that no producer holds the loop.
 */
#pragma once

#include "producers/assembler.h"
#include "producers/service.h"

struct scraped_chunk;

struct shm_reader {
	/* The owner sets these four, and zeroes the rest. */
	struct service *service;
	struct account *account;
	struct origin *origin;
	const char *producer_name;

	struct shm shm;
	uint8_t allowed_buffers[SERVICE_MOST_BUFFERS / 8];
	unsigned first_allowed_id;
	enum privilege privilege; /* the highest that its data sources give it */
	struct map streams;	  /* by writer id */
	TAILQ_HEAD(, packet_stream) ended;
	unsigned ended_count;
	unsigned noted_losses; /* a bit for each enum producer_loss */

	struct span moves, patches; /* what is left of a commit */
	ARRAY(struct scraped_chunk) scraped;
	size_t scraped_read;
	bool is_scraping, is_last_chance;
};

/* Buffer ids are the producer's: the index plus one. */
void shm_reader_allow_buffer(struct shm_reader *reader, unsigned buffer_id);
void shm_reader_add_writer(struct shm_reader *reader, uint64_t writer_id, uint64_t buffer_id);
void shm_reader_end_writer(struct shm_reader *reader, uint64_t writer_id);

/* These begin a job. The CommitDataRequest is borrowed until it is done. */
void shm_reader_commit(struct shm_reader *reader, struct span request);
void shm_reader_scrape(struct shm_reader *reader, bool is_last_chance);
/* Does a step of the job. False: it is done. */
bool shm_reader_work(struct shm_reader *reader);

/* Counts what is unfinished as lost, and releases the shared memory. */
void shm_reader_finish(struct shm_reader *reader);
