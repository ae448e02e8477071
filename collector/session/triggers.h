/* Decides which requests fire one of the config's triggers. */
#pragma once

#include "collector/session/completion.h"
#include "trace/source.h"

/* The owner fills in the first part. */
struct triggers {
	const TraceConfig__TriggerConfig *config; /* may be NULL */
	struct loop *loop;
	struct notes *notes;
	/* Takes over the waiter, which may be NULL. */
	void (*fire)(void *context, const struct trigger_request *request, uint32_t stop_delay_ms,
		     struct completion *waiter);
	void *context;

	struct quota *quotas; /* by trigger, made on first use */
};

/* Tells the waiter ENOENT for an unknown name, and why a known one did not fire. */
void triggers_request(struct triggers *triggers, const struct trigger_request *request,
		      struct completion *waiter);
void triggers_release(struct triggers *triggers);
