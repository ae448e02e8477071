#include "collector/session/loss_report.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "base/units.h"

uint64_t loss_report_events_lost(const struct writer *writer)
{
	return writer_totals(writer)->events_lost + writer_totals(writer)->events_refused;
}

static void note_buffer(struct notes *notes, size_t index, const struct buffer *buffer)
{
	static const char *const causes[] = {
		[BUFFER_RING] = "is too small for them, or memory ran out; raise its size_kb",
		[BUFFER_DISCARD] = "filled up; raise its size_kb",
		[BUFFER_BACKLOG] = "filled up while the output lagged; raise its size_kb",
	};
	const struct buffer_stats *stats = &buffer->stats;

	if (stats->packets_refused)
		notes_add(notes, NOTE_SHORTFALL,
			  "%s packets with %s events were lost: buffer %zu %s",
			  units_count(stats->packets_refused).text,
			  units_count(stats->events_refused).text, index, causes[buffer->policy]);
	if (stats->bytes_overwritten)
		notes_add(
			notes, NOTE_REMARK,
			"ring buffer %zu wrapped: its oldest %s, with %s events, were overwritten",
			index, units_size(stats->bytes_overwritten).text,
			units_count(stats->events_overwritten).text);
}

void loss_report_note_buffers(struct sources *sources)
{
	for (size_t i = 0; i < writer_buffer_count(sources->writer); i++)
		note_buffer(sources->notes, i, writer_buffer(sources->writer, i));
}

static void fill_buffer_stats(TraceStats__BufferStats *out, const struct buffer *buffer)
{
	const struct buffer_stats *stats = &buffer->stats;

	trace_stats__buffer_stats__init(out);
	PROTO_SET(out, buffer_size, buffer->ceiling);
	PROTO_SET(out, bytes_written, stats->bytes_written);
	PROTO_SET(out, bytes_overwritten, stats->bytes_overwritten);
	PROTO_SET(out, bytes_read, stats->bytes_read + buffer->held);
	PROTO_SET(out, chunks_written, stats->packets_written);
	PROTO_SET(out, chunks_overwritten, stats->blocks_overwritten);
	PROTO_SET(out, chunks_discarded, stats->packets_refused);
	PROTO_SET(out, write_wrap_count,
		  stats->bytes_overwritten ? stats->bytes_written / buffer->ceiling : 0);
	/* A DISCARD buffer ends early, as asked. Any other refusal leaves a gap. */
	PROTO_SET(out, trace_writer_packet_loss,
		  buffer->policy == BUFFER_DISCARD ? 0 : stats->packets_refused);
}

static void write_trace_stats(struct sources *sources, struct sequence *service)
{
	const struct producer_stats *producers = writer_producer_stats(sources->writer);
	const struct flush_stats *flushes = &sources->flush_stats;
	TraceStats__BufferStats buffers[PLAN_MOST_BUFFERS];
	TraceStats__BufferStats *pointers[PLAN_MOST_BUFFERS];
	TraceStats stats = TRACE_STATS__INIT;
	TracePacket packet = TRACE_PACKET__INIT;

	stats.buffer_stats = pointers;
	stats.n_buffer_stats = writer_buffer_count(sources->writer);
	for (size_t i = 0; i < stats.n_buffer_stats; i++) {
		fill_buffer_stats(pointers[i] = &buffers[i], writer_buffer(sources->writer, i));
		if (i > 0)
			continue;
		buffers[i].trace_writer_packet_loss += producers->packets_lost;
		PROTO_SET(&buffers[i], abi_violations, producers->abi_violations);
	}
	PROTO_SET(&stats, total_buffers, stats.n_buffer_stats);
	PROTO_SET(&stats, tracing_sessions, 1);
	PROTO_SET(&stats, producers_connected, producers->producers_connected);
	PROTO_SET(&stats, producers_seen, producers->producers_seen);
	PROTO_SET(&stats, data_sources_registered, producers->data_sources_registered);
	PROTO_SET(&stats, data_sources_seen, producers->data_sources_seen);
	PROTO_SET(&stats, chunks_discarded, producers->chunks_discarded);
	PROTO_SET(&stats, patches_discarded, producers->patches_discarded);
	PROTO_SET(&stats, invalid_packets, producers->invalid_packets);
	PROTO_SET(&stats, flushes_requested, flushes->succeeded + flushes->failed);
	PROTO_SET(&stats, flushes_succeeded, flushes->succeeded);
	PROTO_SET(&stats, flushes_failed, flushes->failed);
	PROTO_SET(&stats, final_flush_outcome,
		  flushes->last_failed ? TRACE_STATS__FINAL_FLUSH_OUTCOME__FINAL_FLUSH_FAILED
				       : TRACE_STATS__FINAL_FLUSH_OUTCOME__FINAL_FLUSH_SUCCEEDED);
	packet.trace_stats = &stats;
	sequence_write(service, &packet);
}

static void write_attribute(struct sequence *service, char *key, char *text, uint64_t number)
{
	TraceAttributes__Attribute attribute = TRACE_ATTRIBUTES__ATTRIBUTE__INIT;
	TraceAttributes attributes = TRACE_ATTRIBUTES__INIT;
	TracePacket packet = TRACE_PACKET__INIT;

	attribute.key = key;
	attribute.string_value = text;
	if (!text)
		PROTO_SET(&attribute, long_value, number);
	attributes.attribute = &(TraceAttributes__Attribute *){ &attribute };
	attributes.n_attribute = 1;
	packet.trace_attributes = &attributes;
	sequence_write(service, &packet);
}

void loss_report_write_subjects(const struct source_options *options, struct sequence *service)
{
	AUTO_FREE char *list = options->pid_count ? malloc(options->pid_count * 12) : NULL;
	char *end = list;

	if (options->command_pid)
		write_attribute(service, "tracetap.command_pid", NULL, options->command_pid);
	for (size_t i = 0; list && i < options->pid_count; i++)
		end += snprintf(end, 12, "%s%d", i ? "," : "", options->pids[i]);
	if (list)
		write_attribute(service, "tracetap.traced_pids", list, 0);
}

static void write_notes(const struct notes *notes, struct sequence *service)
{
	static const char *const kinds[] = {
		[NOTE_REMARK] = "remark",
		[NOTE_WARNING] = "warning",
		[NOTE_SHORTFALL] = "shortfall",
	};
	unsigned counts[ARRAY_SIZE(kinds)] = { 0 };

	MAP_FOR_EACH(struct note, note, &notes->kept) {
		AUTO_FREE char *text = text_escape(map_key(note));
		char key[48];

		snprintf(key, sizeof(key), "tracetap.%s.%u", kinds[note->kind],
			 counts[note->kind]++);
		write_attribute(service, key, text ?: "(out of memory)", 0);
	}
}

void loss_report_write(struct sources *sources, struct sequence *service)
{
	const struct writer_totals *totals = writer_totals(sources->writer);
	uint64_t overwritten = 0;

	for (size_t i = 0; i < writer_buffer_count(sources->writer); i++)
		overwritten += writer_buffer(sources->writer, i)->stats.events_overwritten;
	write_trace_stats(sources, service);
	write_attribute(service, "tracetap.events_lost", NULL, totals->events_lost);
	write_attribute(service, "tracetap.events_refused", NULL, totals->events_refused);
	write_attribute(service, "tracetap.events_overwritten", NULL, overwritten);
	write_notes(sources->notes, service);
}
