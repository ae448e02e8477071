/* Says in one sentence what took most of a subject's time. */
#pragma once

#include "report/explain/critical_path.h"
#include "report/explain/own_time.h"
#include "report/explain/subjects.h"

/* Free the result. NULL: out of memory. */
char *sentence_make(struct trace_history *history, const struct subject *subject,
		    const struct own_time *time, const struct critical_path *path);
