/* A recording that runs for a client, from its config to its finished trace. */
#pragma once

#include "base/list.h"
#include "collector/control/requests.h"
#include "collector/record/request.h"

enum hosted_state {
	HOSTED_DEFERRED,
	HOSTED_RUNNING,
	HOSTED_ENDED,
};

struct hosted {
	enum hosted_state state;
	uid_t uid;
	bool is_deferred;     /* its config waits for StartTracing */
	bool is_live;	      /* every source has started */
	bool is_streamed;     /* into the client's own file, so there is nothing to read */
	int fd;		      /* else the trace is here once it has ended */
	struct error failure; /* code 0 if none */
	struct span config;   /* as it came */
	struct control_requests control;
	/* The owner sets these before the start. */
	void (*clone_wanted)(void *context, const struct fired_trigger *trigger);
	void *context;

	struct loop *loop;
	struct notes notes;
	struct record_options options;
	struct record_request request;
	char description[48];
	bool has_session_ended;
	ARRAY(uint8_t) stats;
	LIST_OF(delayed_clone) clones;
};

/* Checks the config, and changes nothing. Takes `*fd` if the trace goes there. */
struct hosted *hosted_new(struct loop *loop, struct span config, uid_t uid, int *fd,
			  struct error *err);
/* A failure ends it. */
void hosted_start(struct hosted *hosted);
void hosted_stop(struct hosted *hosted, enum flush_initiator initiator);
/* Stops it without waiting for its trace to be written. */
void hosted_abandon(struct hosted *hosted);
/* To be called after each turn of the loop. */
void hosted_update(struct hosted *hosted);
/* A TraceStats message, good until the next call. Empty if it never ran. */
struct span hosted_stats(struct hosted *hosted);
void hosted_free(struct hosted *hosted); /* NULL is fine */

/* A file in memory, or -code. */
int hosted_new_file(struct error *err);
