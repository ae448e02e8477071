/* What every part of a session uses and none owns. */
#pragma once

#include "collector/config/plan.h"

struct session_env {
	struct loop *loop;
	struct writer *writer;
	struct notes *notes;
	const struct plan *plan;
	void (*say)(const char *format, ...) PRINTF_LIKE(1, 2);
	void (*log)(const char *format, ...) PRINTF_LIKE(1, 2); /* for --verbose; may be NULL */
};

/* How a part tells its owner to look at it again. It never calls back into the part. */
struct change_listener {
	void (*changed)(void *context);
	void *context;
};

static inline void tell_of_change(struct change_listener listener)
{
	listener.changed(listener.context);
}
