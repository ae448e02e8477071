#include "ftrace/live_sink.h"

static struct live_inlet *inlet_of(struct page_sink *pages)
{
	return CONTAINER_OF(pages, struct live_inlet, pages);
}

static struct decoder *observer_of(const struct live_inlet *inlet)
{
	return inlet->buffer->has_live_events ? inlet->sink->observer : NULL;
}

static void begin_pages(struct page_sink *pages, const struct cpu_pipe *pipe)
{
	struct live_inlet *inlet = inlet_of(pages);

	inlet->sink->cpu = (struct decoder_cpu){ .cpu = pipe->cpu };
	if (observer_of(inlet))
		decoder_begin(observer_of(inlet), &inlet->sink->cpu);
}

static uint64_t take_page(struct page_sink *pages, uint8_t *page)
{
	struct live_inlet *inlet = inlet_of(pages);
	struct setup *setup = inlet->sink->setup;

	/* The decoder would write the loss into the trace, which lacks nothing for it. */
	if (raw_page_take_loss(&setup->walker, page) && inlet->buffer->has_live_events)
		notes_add(setup->env->notes, NOTE_SHORTFALL,
			  "the events for names and triggers came faster than they were read, so "
			  "some processes may lack names and a trigger may have been missed");
	if (inlet->buffer->has_triggers)
		event_triggers_scan(inlet->sink->triggers, page);
	if (observer_of(inlet))
		decoder_page(observer_of(inlet), page);
	return raw_page_time(&setup->walker, page);
}

static void end_pages(struct page_sink *pages, const struct cpu_pipe *pipe)
{
	(void)pipe;
	if (observer_of(inlet_of(pages)))
		decoder_end(observer_of(inlet_of(pages)));
}

struct page_sink *live_sink_for(struct live_sink *sink, const struct ftrace_buffer *buffer)
{
	struct live_inlet *inlet = &sink->inlets[buffer - sink->setup->buffers];

	*inlet = (struct live_inlet){ { begin_pages, take_page, end_pages }, sink, buffer };
	return &inlet->pages;
}

void live_sink_report_seen(struct live_sink *sink, uint64_t unread_from_ns)
{
	struct source_host *host = sink->setup->env->host;

	if (!sink->observer)
		return;
	struct seen seen = decoder_seen(sink->observer);
	if (sink->setup->marker_buffer)
		marker_owners_learn(&sink->setup->marker_owners, seen.changes, seen.change_count);
	seen.unread_from_ns = unread_from_ns;
	if (seen.change_count || seen.tid_count)
		host->seen(host, &seen);
	decoder_forget_seen(sink->observer);
}
