/*
 * Moves one producer's packets from its shared memory into the buffers. A commit or a scrape is a
 * job done in small steps, so that no producer holds the loop.
 */
#pragma once

#include "producers/assembler.h"
#include "producers/service.h"

struct sighting;

struct intake {
	/* The owner sets these four, and zeroes the rest. */
	struct service *service;
	struct account *account;
	struct origin *origin;
	const char *producer_name;

	struct shm shm;
	uint8_t allowed_buffers[SERVICE_MOST_BUFFERS / 8];
	unsigned first_allowed_id;
	enum standing standing; /* the highest that its data sources give it */
	struct map streams;	/* by writer id */
	TAILQ_HEAD(, stream) ended;
	unsigned ended_count;
	unsigned noted_losses; /* a bit for each enum loss */

	struct span moves, patches; /* what is left of a commit */
	ARRAY(struct sighting) sightings;
	size_t sightings_read;
	bool is_scraping, is_last_chance;
};

/* Buffer ids are the producer's: the index plus one. */
void intake_allow_buffer(struct intake *intake, unsigned buffer_id);
void intake_add_writer(struct intake *intake, uint64_t writer_id, uint64_t buffer_id);
void intake_end_writer(struct intake *intake, uint64_t writer_id);

/* These begin a job. The CommitDataRequest is borrowed until it is done. */
void intake_commit(struct intake *intake, struct span request);
void intake_scrape(struct intake *intake, bool is_last_chance);
/* Does a step of the job. False: it is done. */
bool intake_work(struct intake *intake);

/* Counts what is unfinished as lost, and releases the shared memory. */
void intake_finish(struct intake *intake);
