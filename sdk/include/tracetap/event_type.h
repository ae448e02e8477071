/* Percetto's names for the kinds of event, which ATRACE_ANY takes too. */
#ifndef TRACETAP_EVENT_TYPE_H
#define TRACETAP_EVENT_TYPE_H

enum percetto_event_type {
	PERCETTO_EVENT_UNSPECIFIED = 0,
	PERCETTO_EVENT_BEGIN = 1,
	PERCETTO_EVENT_END = 2,
	PERCETTO_EVENT_INSTANT = 3,
	PERCETTO_EVENT_COUNTER = 4,
};

#endif
