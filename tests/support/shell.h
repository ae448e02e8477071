/* Running commands, and tracetap itself, as a user would. */
#pragma once

#include <sys/types.h>

#include "base/macros.h"

struct outcome {
	int status; /* as a shell gives it: 128 + N for signal N */
	const char *out, *err;
};

/* Runs a command line with sh. */
struct outcome shell(const char *format, ...) PRINTF_LIKE(1, 2);
/* The same, but the command must succeed. Returns its stdout. */
const char *shell_ok(const char *format, ...) PRINTF_LIKE(1, 2);

struct job {
	pid_t pid;
	int out_fd, err_fd;
};

/* Starts `exec COMMAND`, so that the pid is the program's. It gets SIGTERM if the test dies. */
struct job job_start(const char *format, ...) PRINTF_LIKE(1, 2);
struct outcome job_wait(struct job *job);

/* Starts `tracetap ARGUMENTS` and returns once events are live. */
struct job recording_start(const char *format, ...) PRINTF_LIKE(1, 2);
/* Records this text config into trace.pftrace, with a 64 MiB buffer if it names none. */
struct job recording_start_config(const char *config);
/* Sends SIGSTOP, and returns once every thread has stopped. */
void recording_pause(const struct job *job);
/* Sends SIGTERM and expects exit 0. Returns stderr. */
const char *recording_stop(struct job *job);
