/*
 * Decides which requests fire a trigger, and when. One that comes too soon after another, or while
 * its quota is being read, is put off, and fires together with those that come meanwhile.
 */
#pragma once

#include "collector/session/completion.h"
#include "collector/session/env.h"
#include "collector/session/fired_trigger.h"

/* The requests are in order of time. Takes over the waiters, which may be NULL. */
typedef void (*trigger_fire_fn)(void *context, const struct fired_trigger *fired, size_t count,
				enum trigger_mode mode, struct completion *waiters);

struct triggers {
	const struct session_env *env;
	trigger_fire_fn fire;
	void *context;
	struct map by_name;	 /* of struct trigger_state, made on first use */
	uint64_t next_kernel_ns; /* when a kernel trigger may next fire */
	uint64_t unlisted;	 /* requests that fired with others and have no packet */
};

void triggers_init(struct triggers *triggers, const struct session_env *env, trigger_fire_fn fire,
		   void *context);
/* Tells the waiter ENOENT for an unknown name, and why a known one did not fire. */
void triggers_request(struct triggers *triggers, const struct trigger_request *request,
		      struct completion *waiter);
/* Fires what was put off and needs no quota, and releases everything. */
void triggers_finish(struct triggers *triggers);
