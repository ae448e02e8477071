/* What consumer.c, which follows a client and its recording, shares with calls.c. */
#pragma once

#include "collector/serve/detach.h"
#include "collector/serve/hosted.h"
#include "collector/serve/lookup.h"
#include "collector/serve/readout.h"

#define MOST_FLUSHES 16

struct pending_flush {
	struct consumer *consumer;
	bool is_under_way;
	uint64_t request; /* 0 once it has been answered */
	struct completion completion;
	struct timer deadline;
};

struct consumer {
	struct loop *loop;
	uid_t uid;
	bool (*veto)(const TraceConfig *config);
	struct user_limits limits;
	struct account *account;
	struct ipc_link link;
	bool is_connected, is_leaving, is_shutting_down;
	struct timer next_turn, grace;
	uint64_t progress_at_grace;

	struct hosted *hosted; /* NULL if it has none */
	bool is_freeing;
	int trace_fd; /* what ReadBuffers sends next, or -1 */
	struct readout readout;
	struct completion snapshot;
	bool is_taking_snapshot, has_snapshot;
	struct detachment detachment;
	struct worker *worker;
	bool is_looking_up;

	/* Calls that are still to be answered, or 0. */
	uint64_t enable_request, free_request, read_request, observe_request;
	struct pending_flush flushes[MOST_FLUSHES];
	uint32_t observed; /* ObservableEvents.Type bits */
	bool has_told_of_start;
};

static inline struct session *session_of(const struct consumer *consumer)
{
	return consumer->hosted ? consumer->hosted->control.session : NULL;
}

void consumer_free_recording(struct consumer *consumer);
