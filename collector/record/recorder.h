/* Runs a session as this process's job: signals, the command, readiness and the exit status. */
#pragma once

#include "collector/record/readiness.h"
#include "collector/record/request.h"

/* Shows the finished trace, and returns an exit status. */
typedef int (*trace_printer)(char *path);

/* `print` may be NULL. */
int recorder_run(struct record_request *request, struct record_options *options,
		 struct readiness *readiness, trace_printer print);

/* For any process that records. The first blocks the signals that it heeds, and gives their fd. */
int recorder_catch_signals(struct error *err);
void recorder_raise_file_limit(void);
