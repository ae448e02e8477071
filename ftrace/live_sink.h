/* Takes the pages of the buffers that are not recorded: processes' lives, and triggers' events. */
#pragma once

#include "ftrace/event_trigger.h"

struct live_inlet {
	struct page_sink pages;
	struct live_sink *sink;
	const struct ftrace_buffer *buffer;
};

/* The owner sets the first three, and frees them. */
struct live_sink {
	struct setup *setup;
	struct decoder *observer; /* NULL unless processes are named from here */
	struct event_triggers *triggers;
	struct live_inlet inlets[MOST_BUFFERS];
	struct decoder_cpu cpu;
};

struct page_sink *live_sink_for(struct live_sink *sink, const struct ftrace_buffer *buffer);
/* Tells the other sources of the processes that came, changed and went. */
void live_sink_report_seen(struct live_sink *sink, uint64_t unread_from_ns);
