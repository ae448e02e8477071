/* The kernel's process connector: a netlink socket that tells of forks, execs and exits. */
#pragma once

#include "base/error.h"
#include "procstats/fact.h"

#define CONNECTOR_BATCH 32

enum connector_events {
	CONNECTOR_EXECS,
	CONNECTOR_LIFECYCLE, /* births, renames, execs and exits */
};

/* Returns a non-blocking socket, or -code. */
int connector_open(enum connector_events events, struct error *err);
void connector_close(int fd); /* a negative one is fine */

/*
 * Receives what is waiting, and returns the number of facts. They own no memory. Sets
 * *has_overflowed if the kernel dropped events.
 */
size_t connector_receive(int fd, struct fact facts[CONNECTOR_BATCH], bool *has_overflowed);
