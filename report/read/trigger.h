/* What an EVENT_TRIGGER says. */
#pragma once

#include "protos/wire.h"
#include "report/read/event.h"

enum slow_kind {
	SLOW_NONE, /* it was not fired by a duration, and has only a name */
	SLOW_SLICE,
	SLOW_SYSCALL,
	SLOW_WAIT,
};

struct trigger_event {
	struct span name;
	enum slow_kind kind;
	struct span subject; /* the name of the slice, the call or the thread */
	int32_t pid, tid;    /* 0 where unknown */
	int64_t start, duration;
	bool is_unfinished;
};

/* The spans lie in the event's payload. */
struct trigger_event trigger_event_read(const struct event *event);
const char *slow_kind_name(enum slow_kind kind);
