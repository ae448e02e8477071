/* Telling whoever started the recording that it runs: -d, -D, --notify-fd and systemd. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct readiness {
	int notify_fd;	/* --notify-fd */
	int starter_fd; /* to the foreground process of -d or -D */
	bool starter_wants_live;
	char *systemd_socket;
};

/* Keeps all of these from a child. `notify_fd` may be -1. */
void readiness_init(struct readiness *readiness, int notify_fd);
/*
 * Forks. Returns 1 in the background process. The foreground one prints the pid once the recording
 * is ready (or merely waiting to start, unless `wants_live`), and returns 0 with its exit status.
 */
int readiness_go_to_background(struct readiness *readiness, bool wants_live, int *status,
			       struct error *err);
void readiness_waiting(struct readiness *readiness);
void readiness_ready(struct readiness *readiness);
/* Reports a failure to whoever has not been told yet. */
void readiness_release(struct readiness *readiness);
