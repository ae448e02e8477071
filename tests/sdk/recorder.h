/* Either of the two recorders that libtracetap works with, behind one interface. */
#pragma once

#include <stdlib.h>
#include <unistd.h>

#include "tests/support/shell.h"
#include "tests/support/test.h"
#include "tests/support/trace_file.h"

enum recorder_kind {
	TRACETAP,
	TRACED,
};

/* Runs once for each kind, which is in `_i`. */
#define TEST_BOTH(name) TEST_LOOP(name, 2)

#define TRACE "trace.pftrace"
#define TRACK_EVENTS "data_sources { config { name: 'track_event' } }"

struct recorder {
	enum recorder_kind kind;
	struct job job;
	pid_t service; /* the process that reads the shared memory */
};

/* Starts traced once for a test, or skips it. */
pid_t traced_start(void);
/* Records into `path`, with a 32 MiB buffer if the config names none. */
struct recorder recorder_start_to(int kind, const char *config, const char *path);
struct recorder recorder_start(int kind, const char *config);
/* Returns once tracetap listens, which may be before it records. */
struct recorder recorder_launch(const char *config, const char *options);
const char *recorder_stop(struct recorder *recorder); /* returns its stderr */
/* Records one whole run of a command into TRACE. */
void recorder_run(int kind, const char *config, const char *command);

/* A file of the plain build, since the one that runs the tests may be instrumented; or skips. */
const char *sdk_built(const char *name);

void touch(const char *path);
void await_file(const char *path);
const char *actor_finish(struct job *actor); /* expects exit 0, and returns stderr */

/* "category/name " for each begin and instant, in file order, by the sequences' own state. */
const char *events_in(const char *path);
/* The number, which may hold commas, just before these words of a summary. */
long summary_number(const char *summary, const char *words);
size_t count_in(const char *text, const char *part);
/* How many packets say that some were dropped before them, other than a sequence's first. */
size_t gaps_in(const char *path);
void assert_rows(const char *sql, const char *expected); /* of TRACE, joined by spaces */
