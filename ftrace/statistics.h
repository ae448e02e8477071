/* What a recording kept and lost, for the trace and for the summary. */
#pragma once

#include "ftrace/decoder_sink.h"

struct statistics {
	const struct setup *setup;
	const struct decoder_sink *sink;
	const struct decoder *decoder;
	const char *atrace_error; /* NULL if there was none */
};

/* One FtraceStats packet. The end is that of the latest flush. */
void statistics_write(const struct statistics *statistics, FtraceStats__Phase phase,
		      struct sequence *sequence);
void statistics_note_losses(const struct statistics *statistics, struct notes *notes);
