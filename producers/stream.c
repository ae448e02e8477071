#include "producers/stream.h"

static const char *const loss_texts[LOSS_KINDS] = {
	[LOSS_PRODUCER_FULL] = "its shared memory was full; raise its shm_size_kb in `producers`",
	[LOSS_MISSING_PART] = "parts of what it wrote never arrived; it may have crashed",
	[LOSS_MALFORMED] = "what it wrote is malformed",
	[LOSS_FORBIDDEN] = "its packets hold fields that programs may not set",
	[LOSS_NOT_CHOSEN] = "its packets bear on the whole trace; name it in producer_name_filter",
	[LOSS_NO_MEMORY] = "it needed more memory than one user's programs may hold",
	[LOSS_FLOOD] = "it took most of a buffer that others share; raise the buffer's size_kb",
	[LOSS_SLOW_RECORDING] = "this recording fell behind it while another kept up",
	[LOSS_NO_RELAY] = "tracetap-relay ended, and it had to connect again",
	[LOSS_NO_SLOT] = "it is in as many recordings as it can be, or has no shared memory",
	[LOSS_NO_STATE] = "they rely on names and times that were lost before them",
};

void stream_count_loss(struct chunk_reader *reader, enum producer_loss cause, uint64_t events)
{
	bool is_exact = cause == LOSS_FORBIDDEN || cause == LOSS_NOT_CHOSEN ||
			cause == LOSS_FLOOD || cause == LOSS_NO_STATE;

	reader->service->stats->packets_lost += events ?: 1;
	writer_count_lost(reader->origin->sequence.writer, events,
			  is_exact ? COUNT_EXACT : COUNT_AT_LEAST, NULL);
	/* The gaps that it leaves are no sign of a crash, and their events have been counted. */
	if (cause == LOSS_SLOW_RECORDING)
		reader->noted_losses |= 1U << LOSS_MISSING_PART;
	if (reader->noted_losses & 1U << cause)
		return;
	reader->noted_losses |= 1U << cause;
	service_note(reader->service, NOTE_SHORTFALL, "events of program '%s' were lost: %s",
		     reader->producer_name, loss_texts[cause]);
}

static void lose(struct packet_stream *stream, enum producer_loss cause, uint64_t events)
{
	stream->thread->sequence.follows_loss = true;
	stream_count_loss(stream->reader, cause, events);
}

static void on_lost(struct assembler *assembler, enum producer_loss cause)
{
	struct packet_stream *stream = CONTAINER_OF(assembler, struct packet_stream, assembler);

	stream->reader->service->stats->abi_violations += cause == LOSS_MALFORMED;
	lose(stream, cause,
	     cause != LOSS_MISSING_PART ||
		     !(stream->reader->noted_losses & 1U << LOSS_SLOW_RECORDING));
}

/* One that only names things is no event, but any other payload is the like of one. */
static uint64_t events_in(const struct producer_packet *packet)
{
	return packet_is_event(packet) || !packet_has_state(packet);
}

static bool is_flooding(const struct packet_stream *stream, size_t size)
{
	const struct producer_thread *thread = stream->thread;

	return !share_take(thread->share, thread->buffer, size, size) &&
	       service_shares_buffer(stream->reader->service, thread->sequence.buffer);
}

static void note_if_cut_short(const struct packet_stream *stream)
{
	struct buffer_share *share = stream->thread->share;

	if (LIKELY(!share->lane.was_cut_short || share->has_been_noted))
		return;
	share->has_been_noted = true;
	service_note(stream->reader->service, NOTE_REMARK,
		     "program '%s' wrote more than its share of ring buffer %u, so its events were "
		     "overwritten sooner than the others",
		     stream->reader->producer_name, stream->thread->sequence.buffer);
}

static void write_packet(struct packet_stream *stream, const struct producer_packet *packet,
			 struct span bytes)
{
	struct sequence *sequence = &stream->thread->sequence;
	struct origin *origin = stream->reader->origin;
	bool follows_loss = sequence->follows_loss || packet->follows_loss;
	bool is_valid = packet->clears_state || (stream->has_valid_state && !follows_loss);
	bool is_unreadable = packet->needs_state && !is_valid;

	if (packet->follows_loss && !packet->is_first && !sequence->follows_loss)
		stream_count_loss(stream->reader, LOSS_PRODUCER_FULL, 1);
	if (packet->follows_loss) /* the producer's own mark says more than ours */
		sequence->follows_loss = false;
	if (!thread_write(stream->thread, packet, bytes,
			  packet_is_event(packet) && !is_unreadable)) {
		writer_count_lost(sequence->writer, packet_is_event(packet) && is_unreadable,
				  COUNT_EXACT, NULL);
		return;
	}
	if (is_unreadable && packet_is_event(packet))
		stream_count_loss(stream->reader, LOSS_NO_STATE, 1);
	/* The importer skips the sequence from a loss to the next clear, so have that come soon. */
	if (is_unreadable || (stream->has_valid_state && !is_valid))
		origin->ask_for_clear(origin->context);
	stream->has_valid_state = is_valid;
}

/* A marked gap costs the sequence its state, which an honest program is spared if it can be. */
static void reject(struct packet_stream *stream, const struct producer_packet *packet,
		   enum packet_verdict verdict)
{
	static const enum producer_loss causes[] = {
		[VERDICT_NOT_CHOSEN] = LOSS_NOT_CHOSEN,
		[VERDICT_MALFORMED] = LOSS_MALFORMED,
		[VERDICT_FORBIDDEN] = LOSS_FORBIDDEN,
	};

	stream->reader->service->stats->invalid_packets++;
	if (verdict != VERDICT_NOT_CHOSEN || packet_has_state(packet) ||
	    (packet->has_timestamp && stream->thread->counts_deltas))
		lose(stream, causes[verdict], 1);
	else
		stream_count_loss(stream->reader, causes[verdict], 1);
}

static void on_packet(struct assembler *assembler, struct span bytes)
{
	struct packet_stream *stream = CONTAINER_OF(assembler, struct packet_stream, assembler);
	struct producer_packet packet;
	enum packet_verdict verdict =
		packet_read(&packet, bytes) ? VERDICT_FINE : VERDICT_MALFORMED;

	if (verdict == VERDICT_FINE && packet.has_other_fields)
		verdict = validate_packet(&stream->validator, bytes, stream->reader->privilege);
	if (verdict != VERDICT_FINE) {
		reject(stream, &packet, verdict);
		return;
	}
	if (is_flooding(stream, bytes.size)) {
		lose(stream, LOSS_FLOOD, events_in(&packet));
		return;
	}
	if (UNLIKELY(stream->reader->service->slices.is_on))
		slice_watch_packet(&stream->reader->service->slices, &stream->watched,
				   stream->reader->origin->pid, &stream->thread->sequence, &packet);
	write_packet(stream, &packet, bytes);
	note_if_cut_short(stream);
}

static uint32_t on_run(struct assembler *assembler, struct span *fragments, uint32_t most)
{
	struct packet_stream *stream = CONTAINER_OF(assembler, struct packet_stream, assembler);
	size_t size_before = fragments->size;

	if (!stream->has_valid_state || is_flooding(stream, 0) ||
	    stream->reader->service->slices.is_on)
		return 0;

	uint32_t count = thread_write_run(stream->thread, fragments, most);
	share_take(stream->thread->share, stream->thread->buffer, size_before - fragments->size, 0);
	return count;
}

bool stream_open(struct packet_stream *stream, struct chunk_reader *reader, unsigned buffer)
{
	*stream = (struct packet_stream){
		.assembler = { .run = on_run,
			       .packet = on_packet,
			       .lost = on_lost,
			       .account = reader->account },
		.reader = reader,
		.thread = thread_begin(reader->origin, buffer),
	};
	return stream->thread;
}

void stream_close(struct packet_stream *stream)
{
	assembler_finish(&stream->assembler);
	slice_watch_end_writer(&stream->reader->service->slices, &stream->watched);
	thread_end(stream->thread);
}
