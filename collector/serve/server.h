/*
 * The consumer socket. Each connection gets a process of its own, so that a client, and whatever
 * its recording does, can cost no other.
 */
#pragma once

#include <sys/types.h>

#include "collector/record/readiness.h"

struct server_options {
	gid_t group; /* that may connect too, or -1 */
	mode_t mode;
	gid_t producer_group; /* -1 leaves the producer socket open to all */
	mode_t producer_mode;
};

/* Until SIGTERM, SIGINT or SIGHUP. Returns the exit status, also in each connection's process. */
int server_run(const struct server_options *options, struct readiness *readiness);
