/* The session's insides, shared by the files of this folder that drive it. */
#pragma once

#include "collector/control/server.h"
#include "collector/session/session.h"
#include "collector/session/snapshots.h"
#include "collector/session/triggers.h"

enum session_phase {
	SESSION_WAITING,
	SESSION_RECORDING,
	SESSION_STOPPING,
	SESSION_WRITING_OUT,
};

struct session {
	const struct session_options *options;
	const struct plan *plan;
	enum session_phase phase;
	struct sources sources;
	struct metadata metadata;
	struct stream *stream;
	struct snapshots snapshots;
	struct triggers triggers;
	struct control_server *control; /* NULL where the runtime directory is unusable */

	struct target target;
	struct series series;
	bool writes_to_series;
	struct saved saved;
	uint64_t covered_from_ns;

	struct watch deadline; /* a timerfd, for its clock may be the one that counts suspend */
	int deadline_fd;
	uint64_t duration_ms;
	struct timer flush_timer, clear_timer, clock_timer, trigger_timeout, stop_delay;
	bool has_fired, has_timed_out;
	uint64_t last_kernel_trigger_ns, kernel_triggers_skipped;

	bool wants_stop, is_abandoned;
	enum flush_initiator stop_initiator;
	struct error failure; /* the first; code 0 if none */
	struct completion *start_waiters, *end_waiters;
};

void session_fail(struct session *session, const struct error *failure);

/* files.c */
int session_prepare_files(struct session *session, struct error *err);
int session_open_stream(struct session *session, struct error *err);
/* Also destroys the sources, as soon as no file needs them. */
void session_finish_files(struct session *session);

/* reactions.c */
void session_setup_triggers(struct session *session);

/* requests.c */
int session_listen(struct session *session, struct error *err);
