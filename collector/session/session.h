/*
 * One recording, from a checked plan to finished files. Nothing here waits: the owner turns the
 * loop until the `ended` hook, and no hook or waiter may free the session.
 */
#pragma once

#include "collector/session/files.h"

struct session_options {
	const struct plan *plan;
	struct notes *notes;
	struct file_options files;
	struct source_options sources;
	void (*say)(const char *format, ...) PRINTF_LIKE(1, 2);
	bool is_verbose;
};

/* All but `ended` may be NULL. */
struct session_hooks {
	/* Set up, but not to start until producers connect, a delay ends or a trigger fires. */
	void (*waiting)(void *context);
	/* Events are live and the output is still untouched; a failure leaves it so. */
	int (*live)(void *context, struct error *err);
	void (*ready)(void *context);
	/* Replaces the snapshot that a trigger would take after `delay_ms`. */
	void (*snapshot_wanted)(void *context, const struct fired_trigger *trigger,
				uint64_t delay_ms);
	/* A snapshot that is named after the output is complete. */
	void (*snapshot_saved)(void *context, const char *path);
	/* The kernel is put back and the files are closed. `failure` is NULL on success. */
	void (*ended)(void *context, const struct error *failure);
	void *context;
};

enum session_state {
	SESSION_WAITING,
	SESSION_RECORDING,
	SESSION_STOPPING,
	SESSION_WRITING_OUT,
};

struct session_progress {
	enum session_state state;
	uint64_t elapsed_ns;
	uint64_t covered_ns; /* less than that once a ring has wrapped */
	uint64_t events, events_lost, bytes;
	bool may_have_lost_more;
};

struct session;

/* Checks the plan against this machine and changes nothing. The options must outlive it. */
struct session *session_new(const struct session_options *options, struct loop *loop,
			    struct error *err);
void session_explain(struct session *session, FILE *out);
/* In bytes: the machine's memory, or a tighter limit. */
uint64_t session_memory_limit(const struct session *session);
/* Tries the output and sets the sources up. Unless it fails, `ended` follows. */
int session_start(struct session *session, const struct session_hooks *hooks, struct error *err);
/* Answers those who wait for the end, with `failure` or else `summary`. NULL is fine. */
void session_free(struct session *session, const struct error *failure, const char *summary);

/* Each of these tells its waiter, which may be NULL, exactly once: possibly at once. */
void session_await_end(struct session *session, struct completion *waiter);
/* Done when all that has happened is in the buffers, or in a streamed file. */
void session_flush(struct session *session, enum flush_initiator initiator,
		   struct completion *waiter);
void session_snapshot(struct session *session, const struct snapshot_request *request);
/* Ends the snapshot that has this waiter, if it goes to a target of its own. */
void session_cancel_snapshot(struct session *session, const struct completion *waiter);
void session_trigger(struct session *session, const struct trigger_request *request,
		     struct completion *waiter);

void session_stop(struct session *session, enum flush_initiator initiator);
/* Gives up on an output that is not taking the rest of the trace. */
void session_abandon(struct session *session);

struct session_progress session_progress(const struct session *session);
/* Makes the next covered_ns exact, at a cost for each CPU if the recording is lazy. */
void session_update_coverage(struct session *session);
/* Appends one packet, with the TraceStats of now. */
int session_write_stats(struct session *session, slice_list *slices, struct error *err);
/* Absolute, once it has started. */
const char *session_output_path(const struct session *session);
/* After the end. No file is written if a trigger was needed and none fired. */
const struct saved *session_saved(const struct session *session);
const struct saved *session_saved_snapshots(const struct session *session);
