/* One connected program: its data source instances, and the commands that drive them. */
#pragma once

#include "producers/chunk_reader.h"

#define PRODUCER_NAME_SIZE 256

enum instance_state {
	INSTANCE_NEW,
	INSTANCE_SET_UP,
	INSTANCE_STARTING,
	INSTANCE_STARTED,
	INSTANCE_STOPPING,
	INSTANCE_STOPPED,
};

/* An offer that one of the producer's data sources has taken up. */
struct source_instance {
	uint64_t id;
	const struct offer *offer;
	uint64_t source_id;    /* the producer's own, or 0 */
	uint64_t registration; /* instances of one data source have the same */
	enum instance_state state;
	bool notifies_start, notifies_stop, handles_clear, skips_flush;
};

struct producer {
	struct service *service;
	struct ipc_link link; /* its channel from the relay */
	struct chunk_reader reader;
	char name[PRODUCER_NAME_SIZE];
	bool is_initialized, is_introduced, takes_commands, has_memory;
	ARRAY(struct source_instance) instances;
	uint64_t registrations, sources_registered;

	uint64_t flush_awaited;
	bool is_stalled; /* it missed a flush and has answered none since: do not wait for it */
	bool owes_start, is_finishing;
	bool is_complete; /* the relay has passed on all that there is */
	unsigned scrapes_due;
	struct timer clear_soon;

	/* The scheduler's. */
	LIST_LINKS(producer) in_all, in_runnable;
	bool is_runnable;
};

/* Takes the fd and the account's connection. `ready` is the callback of the socket's watch. */
struct producer *producer_new(struct service *service, struct account *account, int fd, pid_t pid,
			      void (*ready)(void *producer, uint32_t events));
void producer_free(struct producer *producer);

/* Commands are queued, and go out with the link's next send. */

/* Brings its instances to the service's phase. */
void producer_catch_up(struct producer *producer);
void producer_flush(struct producer *producer, uint64_t flush_id, struct flush_flags flags);
void producer_clear_state(struct producer *producer);
/* Whether the recording's current step still waits for it. */
bool producer_is_awaited(const struct producer *producer);
/* Time is up: what it has written is taken without its help. */
void producer_give_up(struct producer *producer);

/* What it tells the service. `descriptor` is a DataSourceDescriptor. */
void producer_register(struct producer *producer, struct span descriptor);
void producer_unregister(struct producer *producer, struct span source_name);
void producer_instance_reached(struct producer *producer, uint64_t id, enum instance_state state);
void producer_flushed(struct producer *producer, uint64_t flush_id);
