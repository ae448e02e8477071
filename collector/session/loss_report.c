#include "collector/session/loss_report.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "base/units.h"
#include "trace/attribute.h"

uint64_t loss_report_total(const struct writer *writer)
{
	return writer_totals(writer)->events_lost + writer_totals(writer)->events_refused;
}

struct loss_text loss_report_text(uint64_t events, bool is_lower_bound)
{
	struct loss_text result = { "an unknown number" };

	if (events || !is_lower_bound)
		snprintf(result.text, sizeof(result.text), "%s%s",
			 is_lower_bound ? "at least " : "", units_count(events).text);
	return result;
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

static void note_causes(const struct writer *writer, struct notes *notes)
{
	MAP_FOR_EACH(struct loss_cause, cause, writer_loss_causes(writer)) {
		const char *text = (const char *)map_key(cause).data;

		if (!cause->events)
			notes_add(notes, NOTE_SHORTFALL,
				  "an unknown number of events were lost: %s", text);
		else
			notes_add(notes, NOTE_SHORTFALL, "%s %s lost: %s",
				  loss_report_text(cause->events, cause->is_lower_bound).text,
				  cause->events == 1 ? "event was" : "events were", text);
	}
}

void loss_report_note(const struct session_env *env)
{
	const struct writer_totals *totals = writer_totals(env->writer);

	note_causes(env->writer, env->notes);
	for (size_t i = 0; i < writer_buffer_count(env->writer); i++)
		note_buffer(env->notes, i, writer_buffer(env->writer, i));
	/* Even if whoever counted a loss gave no cause, --strict must know of it. */
	if (!env->notes->has_shortfall && (totals->events_lost || totals->is_lower_bound))
		notes_add(env->notes, NOTE_SHORTFALL, "%s events were lost",
			  loss_report_text(totals->events_lost, totals->is_lower_bound).text);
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

void loss_report_write_stats(const struct session_env *env, const struct flush_stats *flushes)
{
	const struct producer_stats *producers = writer_producer_stats(env->writer);
	TraceStats__BufferStats buffers[PLAN_MOST_BUFFERS];
	TraceStats__BufferStats *pointers[PLAN_MOST_BUFFERS];
	TraceStats stats = TRACE_STATS__INIT;
	TracePacket packet = TRACE_PACKET__INIT;

	stats.buffer_stats = pointers;
	stats.n_buffer_stats = writer_buffer_count(env->writer);
	for (size_t i = 0; i < stats.n_buffer_stats; i++) {
		fill_buffer_stats(pointers[i] = &buffers[i], writer_buffer(env->writer, i));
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
	sequence_write(writer_service_sequence(env->writer), &packet);
}

static void write_notes(const struct notes *notes, unsigned *counts, struct sequence *service)
{
	static const char *const kinds[] = {
		[NOTE_REMARK] = "remark",
		[NOTE_WARNING] = "warning",
		[NOTE_SHORTFALL] = "shortfall",
	};

	MAP_FOR_EACH(struct note, note, &notes->kept) {
		AUTO_FREE char *text = text_escape(map_key(note));
		char key[48];

		snprintf(key, sizeof(key), "tracetap.%s.%u", kinds[note->kind],
			 counts[note->kind]++);
		attribute_write_text(service, key, text ?: "(out of memory)");
	}
}

void loss_report_write(const struct session_env *env)
{
	const struct writer_totals *totals = writer_totals(env->writer);
	struct sequence *service = writer_service_sequence(env->writer);
	AUTO(notes_clear) struct notes so_far = NOTES_INIT;
	unsigned counts[NOTE_SHORTFALL + 1] = { 0 };
	uint64_t overwritten = 0;

	for (size_t i = 0; i < writer_buffer_count(env->writer); i++)
		overwritten += writer_buffer(env->writer, i)->stats.events_overwritten;
	attribute_write_number(service, "tracetap.events_lost", totals->events_lost);
	if (totals->is_lower_bound)
		attribute_write_number(service, "tracetap.events_lost_at_least", 1);
	attribute_write_number(service, "tracetap.events_refused", totals->events_refused);
	attribute_write_number(service, "tracetap.events_overwritten", overwritten);
	write_notes(env->notes, counts, service);

	/* A file from before the stop gives the causes too, with the counts of its time. */
	note_causes(env->writer, &so_far);
	MAP_FOR_EACH(struct note, note, &so_far.kept)
		if (map_find(&env->notes->kept, map_key(note).data, map_key(note).size))
			map_remove(&so_far.kept, note);
	write_notes(&so_far, counts, service);
}
