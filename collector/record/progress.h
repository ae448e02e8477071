/* What the user sees of a recording: a live line on a terminal, and the summary. */
#pragma once

#include "collector/session/session.h"

struct progress_line {
	struct session *session;
	struct timer timer;
};

/* Does nothing unless stderr is a terminal. */
void progress_start(struct progress_line *progress, struct session *session, struct loop *loop);
void progress_stop(struct progress_line *progress);
void progress_summarize(const struct session *session, char *text, size_t size);
