/* Goes back through time along the threads that one thread waited for. */
#pragma once

#include "report/explain/pieces.h"

/* The pieces cover the period exactly. A failure is left in the history's diagnostics. */
void walk_critical_path(struct trace_history *history, struct thread_history *thread,
			struct period period, struct piece_sink *sink);
