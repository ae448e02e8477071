/* The data source instances that are running. Each has a slot, which is a bit in a slot mask. */
#pragma once

#include "base/span.h"
#include "sdk/pool.h"

#define MAX_RECORDINGS 8

enum recording_kind {
	RECORDING_TRACK_EVENT,
	RECORDING_ATRACE,
};

struct sdk_recording {
	/* Threads read these while the slot is live. */
	uint32_t epoch; /* changes, atomically, when sequences must clear their state */
	uint32_t twins; /* atomic: the slots, this one included, that end up in the same trace */
	uint32_t serial;
	uint32_t buffer;
	struct sdk_pool *pool;
	bool samples_thread_time;
	bool drops_arguments;
	uint32_t dropped; /* atomic: events not yet reported, beyond the first of each gap */

	enum recording_kind kind;
	uint64_t instance_id;
	uint64_t session_id;
	struct span config; /* an owned TrackEventConfig or FtraceConfig */
	uint32_t registered_threads;
};

extern struct sdk_recording tracetap_recordings[MAX_RECORDINGS];
extern uint32_t tracetap_recordings_live; /* a slot mask */

static inline uint32_t recordings_live(void)
{
	return __atomic_load_n(&tracetap_recordings_live, __ATOMIC_SEQ_CST);
}

#define SLOT_FOR_EACH(slot, mask)                                                  \
	for (unsigned slot##_rest = (mask), slot;                                  \
	     slot##_rest && ((slot) = (unsigned)__builtin_ctz(slot##_rest), true); \
	     slot##_rest &= slot##_rest - 1)

bool tracetap_recordings_have_drops(void);

/* All of these need the library's lock. */

/* Fills in a free slot from a DataSourceConfig. -ENOSPC, or -ENODATA for nothing to record. */
int tracetap_recording_prepare(uint64_t instance_id, struct span config, struct sdk_pool *pool);
void tracetap_recording_start(unsigned slot);
uint32_t tracetap_recording_find(uint64_t instance_id); /* a slot mask */
void tracetap_recordings_clear_state(uint32_t slots);
/* Queues all that was written. False if a stuck thread may still use the pool. Drops the lock. */
bool tracetap_recordings_stop(uint32_t slots);
/* A CommitDataRequest field. 0 events says that the recording gets none at all. */
uint8_t *tracetap_put_drops(uint8_t *out, uint64_t buffer, uint32_t events);
/* Moves the counts of dropped events into CommitDataRequest fields. Returns their end. */
uint8_t *tracetap_recordings_put_drops(uint8_t *out);
/* For when the connection is gone, as it is after a fork. */
void tracetap_recordings_forget(void);
