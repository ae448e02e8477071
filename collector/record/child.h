/* The COMMAND after --. It is forked early and held, so that its pid is known before it runs. */
#pragma once

#include <signal.h>
#include <stdbool.h>

#include "base/error.h"

struct child {
	pid_t pid; /* 0 if there is none */
	int gate_fd;
	const char *program;
	bool has_exited;
	int status; /* as a shell gives it */
	bool failed_to_run;
};

struct child_streams {
	bool out, err;
};

/*
 * Before any thread starts or any signal is blocked. The command keeps out of the streams that the
 * trace has taken.
 */
int child_fork(struct child *child, char **command, struct child_streams taken, struct error *err);
int child_release(struct child *child, struct error *err);
/* Whether it has exited. */
bool child_poll(struct child *child);
/* Waits for the exit. One that was never released ends without running. */
void child_wait(struct child *child);
