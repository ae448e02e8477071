/* A recording's data sources, taken through their steps together. */
#pragma once

#include "collector/config/source_table.h"
#include "collector/session/completion.h"
#include "collector/session/env.h"

struct source_slot {
	const struct source_row *row;
	struct source_env env;
	ARRAY(struct source_entry) entries;
	struct source *source; /* NULL if not asked for, or absent here */
	bool is_pending;
	bool is_deferred; /* its flush waits for those that may still mention something */
};

struct queued_flush {
	struct flush_flags flags;
	struct completion *waiters;
};

struct flush_stats {
	uint64_t succeeded, failed;
	bool last_failed;
	uint64_t missed_before; /* producers' flushes_missed, when the latest began */
};

/* None of these may call back into the sources. */
struct source_listener {
	void (*step_ended)(void *context);
	void (*trigger)(void *context, const struct trigger_request *request);
	void (*failed)(void *context, const struct error *failure);
	bool (*describe_now)(void *context, slice_list *slices); /* but for this one */
	void *context;
};

struct sources {
	struct source_host host;
	const struct session_env *env;
	struct source_listener listener;
	struct source_options options;

	struct source_slot slots[SOURCE_TABLE_MOST_ROWS];
	bool has_lost_a_source;
	const char *step_name; /* NULL between steps */
	struct source_step step;
	struct timer step_timer, deferred_timer;
	struct flush_flags flush_flags;
	struct completion *step_waiters;
	bool is_flushing, is_stopping;
	struct queued_flush flushes[8]; /* one for each set of flags in use */
	size_t flush_count;
	struct timer flush_timer;
	struct flush_stats flush_stats;
};

/* Fails if nothing is left to record. Changes nothing on the machine. */
int sources_create(struct sources *sources, const struct session_env *env,
		   const struct source_options *options, struct source_listener listener,
		   struct error *err);
void sources_explain(struct sources *sources, FILE *out);
void sources_destroy(struct sources *sources);

/* Each begins a step, which is over when sources_are_busy turns false. */
int sources_prepare(struct sources *sources, struct error *err);
int sources_start(struct sources *sources, struct error *err);
/* Overtakes other flushes, whose waiters it serves, as it does any that come during it. */
void sources_flush_for_stop(struct sources *sources, enum flush_initiator initiator);
void sources_stop(struct sources *sources);
bool sources_are_busy(const struct sources *sources);

/* Queues a flush. `waiter`, which may be NULL, is told from a later turn of the loop. */
void sources_flush(struct sources *sources, struct flush_flags flags, struct completion *waiter);

void sources_clear_state(struct sources *sources);
void sources_update_horizon(struct sources *sources);
void sources_introduce(struct sources *sources);
void sources_describe(struct sources *sources, const struct extent *extent);
