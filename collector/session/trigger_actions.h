/* What follows when a trigger fires, or none does in time. */
#pragma once

#include "collector/session/metadata.h"
#include "collector/session/triggers.h"

/* Gets the listener's context, and takes over the waiters, which may be NULL. */
typedef void (*take_snapshot_fn)(void *context, const struct fired_trigger *trigger,
				 uint64_t delay_ms, struct completion *waiters);

struct trigger_actions {
	struct metadata *metadata;
	take_snapshot_fn take_snapshot;
	struct change_listener listener;
	struct triggers triggers;
	struct timer timeout, stop_delay;
	struct completion *start_waiters, *end_waiters;
	bool has_fired, has_started;

	/* For the owner to read. */
	bool wants_stop, has_timed_out;
	uint64_t duration_ms; /* that a START_TRACING trigger gave, or 0 */
};

void trigger_actions_init(struct trigger_actions *actions, struct metadata *metadata,
			  take_snapshot_fn take_snapshot, struct change_listener listener);
/* Begins trigger_timeout_ms. */
void trigger_actions_arm(struct trigger_actions *actions);
void trigger_actions_request(struct trigger_actions *actions, const struct trigger_request *request,
			     struct completion *waiter);
bool trigger_actions_delay_start(const struct trigger_actions *actions);
void trigger_actions_started(struct trigger_actions *actions);
/* Triggers that were put off fire now, and no others will. */
void trigger_actions_stop(struct trigger_actions *actions);
void trigger_actions_release(struct trigger_actions *actions, const struct error *failure,
			     const char *summary);
