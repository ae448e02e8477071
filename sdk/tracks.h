/* The packets that events rest on: the start of a sequence's state, and track descriptors. */
#pragma once

#include "sdk/event.h"
#include "sdk/keys.h"
#include "sdk/threads.h"

#define MAX_NAME 1024
#define MAX_TRACK_DEPTH 8

/* `category` counts only for a counter. */
TRACETAP_INLINE_ uint64_t track_uuid(uint64_t parent_uuid, struct span name,
				     const struct tracetap_track *track, enum counter_kind counter,
				     const struct tracetap_category *category)
{
	uint64_t id = track->id;

	/* Importers reject two descriptors of one uuid that disagree, so all this goes in. */
	if (counter) {
		uint64_t kind = (uint64_t)track->unit << 1 | (counter == COUNTER_INCREMENTAL);

		id += key_mix(category->key_ + (kind << 52), (uint64_t)track->multiplier);
	}
	return key_mix(key_mix_text(parent_uuid, name), id);
}

/* Each returns false if shared memory is full. */

/* Clears the sequence's state, and declares the process, the thread and the defaults. */
bool tracetap_tracks_restart(struct sdk_thread *thread, unsigned slot, uint64_t now);

struct track_use {
	uint64_t uuid;
	struct declared *declared; /* NULL for the process's and the thread's own tracks */
};

/* Declares the event's track and its ancestors, unless the sequence already has. */
bool tracetap_tracks_use(const struct sdk_thread *thread, struct sdk_writer *writer,
			 const struct sdk_event *event, uint64_t now, struct track_use *use);
