/* Serves a session to the clients of its control socket. */
#pragma once

#include "collector/control/server.h"
#include "collector/session/session.h"

/* The owner fills in the first part, and may change the key at any time. */
struct control_requests {
	struct session *session;
	const TraceConfig *config;
	const char *detach_key;	 /* may be NULL */
	const uid_t *client_uid; /* NULL unless it runs for a client of `tracetap serve` */

	struct control_server *server; /* NULL where no runtime directory is usable */
};

/* Claims the session's name and detach key, before it starts. */
int control_requests_listen(struct control_requests *requests, struct loop *loop,
			    struct notes *notes, struct error *err);
/* Frees the session, and the name before anyone hears of the end. See session_free. */
void control_requests_end(struct control_requests *requests, const struct error *failure,
			  const char *summary);
