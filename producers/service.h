/* What the producers of one recording have in common. */
#pragma once

#include "producers/offer.h"
#include "producers/origins.h"
#include "producers/slice_watch.h"

#define SERVICE_MOST_BUFFERS 256

enum service_phase {
	SERVICE_PREPARED, /* data sources are set up, but not started */
	SERVICE_STARTED,
	SERVICE_STOPPING,
};

struct service {
	struct source source;
	enum service_phase phase;
	offer_list offers;
	struct user_limits user_limits;
	struct origins origins;
	struct slice_watch slices;
	struct producer_stats *stats;
	uint8_t suppliers[SERVICE_MOST_BUFFERS]; /* producers ever sent to each buffer, up to 2 */
	uint64_t last_instance_id;
	size_t note_count, stray_trigger_count;
};

/* Whether more than one producer, or a built-in source too, may be writing there. */
bool service_shares_buffer(const struct service *service, unsigned buffer);
/* notes_add for what producers cause, with a limit that keeps them from crowding out the rest. */
void service_note(struct service *service, enum note_kind kind, const char *format, ...)
	PRINTF_LIKE(3, 4);
/* For a trigger that the config lacks. It may be meant for another recording. */
void service_note_trigger(struct service *service, const char *producer_name, const char *name);
