/*
 * Pairs beginnings with ends, and fires a trigger for what takes longer than its rule allows: when
 * it ends, so that the snapshot holds all of it, or else DURATION_GRACE_NS after its limit.
 */
#pragma once

#include "base/array.h"
#include "trace/source.h"

#define DURATION_GRACE_NS UINT64_C(500000000)

/* Where things nest: a thread, a track, or one asynchronous slice. The meaning is the caller's. */
struct duration_key {
	uint64_t id;
	uint32_t scope, kind;
};

struct duration_watch {
	const struct source_env *env;
	ARRAY(struct duration_rule) rules;
	/* Optional. False: it is not what it seems, and fires nothing. */
	bool (*confirm)(struct duration_watch *watch, const struct slow_subject *subject);
	struct map nests; /* by key; only while something that has a rule is open there */
	uint64_t checked_ns;
};

/* Takes the rules from the options. Release it after a failure too; all zero is fine for that. */
int duration_watch_init(struct duration_watch *watch, const struct source_env *env,
			struct error *err);
void duration_watch_release(struct duration_watch *watch);

bool duration_watch_has(const struct duration_watch *watch, enum duration_kind kind);
/* The strictest that matches, or NULL. */
const struct duration_rule *duration_watch_rule(const struct duration_watch *watch,
						enum duration_kind kind, struct span name);

struct duration_start {
	const struct duration_rule *rule; /* NULL: it only nests, and the rest is not used */
	struct span name;
	int32_t pid, tid;
	uint64_t time_ns; /* CLOCK_BOOTTIME, as all times here */
};

/* For one key, these must come in order of time. */
void duration_watch_begin(struct duration_watch *watch, struct duration_key key,
			  struct duration_start start);
void duration_watch_end(struct duration_watch *watch, struct duration_key key, uint64_t time_ns);
/* These are for when an end may have been missed. */
void duration_watch_forget(struct duration_watch *watch, struct duration_key key);
void duration_watch_forget_scope(struct duration_watch *watch, uint32_t scope);
void duration_watch_forget_all(struct duration_watch *watch);
/* Every end before this time has been told. */
void duration_watch_check(struct duration_watch *watch, uint64_t complete_ns);
