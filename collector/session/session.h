/* One recording, from a checked plan to finished files. */
#pragma once

#include "collector/config/plan.h"
#include "collector/session/saved.h"

struct session_options {
	const struct plan *plan;
	struct notes *notes;
	const char *output_path;
	bool no_clobber;
	uint64_t rotate_size, rotate_time_ms;
	unsigned keep;
	const char *detach_key;
	struct source_options sources;
	void (*say)(const char *format, ...) PRINTF_LIKE(1, 2);
	bool is_verbose;
};

struct session_hooks {
	/* Set up, but not to start until producers connect, a delay ends or a trigger fires. */
	void (*waiting)(void *context);
	/* Events are live and the output is still untouched; a failure leaves it so. */
	int (*live)(void *context, struct error *err);
	void (*ready)(void *context);
	void *context;
};

struct session_progress {
	bool is_recording, is_writing_out;
	uint64_t elapsed_ns;
	uint64_t covered_ns; /* less than that once a ring has wrapped */
	uint64_t events, events_lost, bytes;
};

struct session;

/* Checks the plan against this machine and changes nothing. The options must outlive it. */
struct session *session_new(const struct session_options *options, struct error *err);
void session_explain(struct session *session, FILE *out);
int session_run(struct session *session, const struct session_hooks *hooks, struct error *err);
/* Answers those who wait for the end, with `failure` or else `summary`. NULL is fine. */
void session_free(struct session *session, const struct error *failure, const char *summary);

/* For the callbacks of whatever the caller adds to the loop. */
struct loop *session_loop(struct session *session);
void session_stop(struct session *session, enum flush_initiator initiator);
/* Gives up on an output that is not taking the rest of the trace. */
void session_abandon(struct session *session);
void session_snapshot(struct session *session);
struct session_progress session_progress(const struct session *session);

/* After session_run. No file is written if a trigger was needed and none fired. */
const struct saved *session_saved(const struct session *session);
const struct saved *session_saved_snapshots(const struct session *session);
