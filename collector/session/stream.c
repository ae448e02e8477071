#include "collector/session/stream.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/units.h"

#define MOST_PIECES 16
/* Names that wait in the sources' tables beyond this are written before the period is over. */
#define MOST_UNWRITTEN_NAMES (4 * MIB)

struct stream {
	struct pieces pieces;
	const struct session_env *env;
	struct sources *sources;
	struct writer *writer;
	uint64_t duration_ms;
	struct timer write_timer, early_write_timer, rotate_timer;
	struct completion period_flushed;
	uint64_t period_began_ns; /* of the periodic flush under way, or 0 */
	uint64_t last_period_began_ns;
	struct completion *sync_waiters;
	uint64_t sync_mark; /* they wait until this much of the piece is written; 0: unknown */
	uint64_t names_at_period; /* the writer's name_bytes at the last write */
	struct completion rotation_flushed;
	uint64_t next_horizon_ns;
	bool is_writing;  /* a write has not caught up */
	bool is_rotating; /* a flush before a cut is under way */
	bool must_describe, must_cut, cuts_when_caught_up, is_finishing;
};

static bool rotates(const struct stream *stream)
{
	return stream->pieces.limit.rotates;
}

/* For work that must not be done while a source is in the middle of its packets. */
static void ask_for_upkeep(struct stream *stream, bool *chore)
{
	*chore = true;
	timer_after(&stream->pieces.upkeep_timer, stream->env->loop, 0);
}

static void ask_for_early_write(struct stream *stream)
{
	if (!stream->period_began_ns && !stream->is_finishing &&
	    !timer_is_pending(&stream->early_write_timer))
		timer_after(&stream->early_write_timer, stream->env->loop, 0);
}

static void reach_size_limit(struct stream *stream, const struct buffer *buffer)
{
	struct pieces *pieces = &stream->pieces;
	const struct piece *older = pieces->current->older;

	if (!rotates(stream)) {
		notes_add(stream->env->notes, NOTE_REMARK,
			  "the recording ended on reaching max_file_size_bytes (%s)",
			  units_size(pieces->limit.bytes).text);
		pieces_end(pieces, NULL);
		return;
	}
	/* Only its flush shows how many names there are, so that is awaited while the buffer
	 * allows. */
	if (older && !older->is_closed && buffer->held < buffer->ceiling / 2)
		return;
	ask_for_upkeep(stream, pieces->current->contents.lacks_names ? &stream->must_describe
								     : &stream->must_cut);
}

static bool can_take(struct stream *stream, unsigned index)
{
	struct pieces *pieces = &stream->pieces;
	const struct buffer *buffer = writer_buffer(stream->writer, index);
	struct piece *piece = pieces->current;
	struct output_status status = output_status(piece->output);
	size_t most_in_flight = MAX(MOST_IN_FLIGHT, backlog_gathering_size(buffer));

	/* Only a flush tells what its names will weigh. */
	if (!backlog_is_due(&pieces->backlog, index) &&
	    size_limit_is_near(&pieces->limit, status, buffer->oldest->used)) {
		ask_for_early_write(stream);
		return false;
	}
	if (status.backlog >= most_in_flight) {
		output_report_backlog(piece->output, MOST_IN_FLIGHT / 2);
		return false;
	}
	switch (size_limit_judge(&pieces->limit, &piece->contents, status, buffer->oldest->used,
				 writer_names(stream->writer)->held)) {
	case SIZE_FITS:
		return true;
	case SIZE_AWAITS_OUTPUT:
		output_report_backlog(piece->output, 0);
		break;
	case SIZE_AWAITS_NAMES:
		ask_for_upkeep(stream, &stream->must_describe);
		break;
	case SIZE_IS_REACHED:
		reach_size_limit(stream, buffer);
		break;
	}
	return false;
}

static void pump(void *context)
{
	struct stream *stream = context;
	struct pieces *pieces = &stream->pieces;

	if (!pieces->current || pieces->has_ended)
		return;
	if (!rotates(stream))
		pieces_take_names(pieces, false);
	else if (writer_totals(stream->writer)->name_bytes - stream->names_at_period >
		 MOST_UNWRITTEN_NAMES)
		ask_for_early_write(stream);
	/* A file's size is judged block by block, as they come. */
	if (!pieces->limit.bytes && !backlog_is_worth_writing(&pieces->backlog))
		return;
	while (!pieces->has_ended && !stream->must_cut && !stream->must_describe) {
		int index = backlog_next_buffer(&pieces->backlog);

		if (index < 0 || !can_take(stream, index))
			return;
		pieces_take_data(pieces, index);
	}
}

static int open_piece(struct stream *stream, struct error *err)
{
	uint64_t rotate_time_ms = stream->pieces.options.rotate_time_ms;

	if (pieces_open(&stream->pieces, err) < 0)
		return -err->code;
	stream->sync_mark = 0;
	if (rotate_time_ms && !stream->is_finishing)
		timer_after(&stream->rotate_timer, stream->env->loop, rotate_time_ms);
	return 0;
}

static void describe(struct stream *stream)
{
	pieces_describe(&stream->pieces);
	stream->must_describe = false;
}

static void cut(struct stream *stream)
{
	struct flush_flags flags = { .initiator = FLUSH_BY_SERVICE, .reason = FLUSH_EXPLICIT };
	struct piece *full = stream->pieces.current;
	struct error err;

	stream->must_cut = stream->cuts_when_caught_up = false;
	if (open_piece(stream, &err) < 0) {
		pieces_end(&stream->pieces, &err);
		return;
	}
	sources_clear_state(stream->sources);
	sources_flush(stream->sources, flags, &full->named);
}

static void serve_sync_waiters(struct stream *stream)
{
	struct error err;

	if (!stream->sync_waiters)
		return;
	if (stream->pieces.has_ended || !stream->pieces.current) {
		error_say(&err, ECANCELED, "the recording has ended");
		completion_finish(&stream->sync_waiters, &err, NULL);
		return;
	}

	struct output *output = stream->pieces.current->output;
	struct output_status status = output_status(output);
	if (!stream->sync_mark && !stream->is_writing)
		stream->sync_mark = status.submitted;
	if (stream->sync_mark && status.submitted - status.backlog >= stream->sync_mark)
		completion_finish(&stream->sync_waiters, NULL, NULL);
	else if (stream->sync_mark)
		output_report_backlog(output, status.submitted - stream->sync_mark);
}

/* Once all that was due is in the file, its names follow, and the sources may forget older ones. */
static void end_write(struct stream *stream)
{
	stream->is_writing = false;
	if (rotates(stream))
		describe(stream);
	else
		pieces_take_names(&stream->pieces, true);
	pieces_make_durable(&stream->pieces);
	if (stream->pieces.count == 1)
		writer_set_horizon(stream->writer,
				   MAX(stream->next_horizon_ns, writer_horizon(stream->writer)));
	stream->names_at_period = writer_totals(stream->writer)->name_bytes;
}

/* Runs from the loop itself, where the writer is free. */
static void upkeep(void *context)
{
	struct stream *stream = context;
	struct pieces *pieces = &stream->pieces;

	pieces->options.changed(pieces->options.context);
	pieces_check_outputs(pieces);
	if (!pieces->current) {
		serve_sync_waiters(stream);
		return;
	}
	if (stream->must_describe && !pieces->has_ended)
		describe(stream);
	if (stream->must_cut && !pieces->has_ended && pieces->count < MOST_PIECES)
		cut(stream);
	pump(stream);
	if (!pieces->has_ended && backlog_is_caught_up(&pieces->backlog)) {
		if (stream->is_writing)
			end_write(stream);
		if (stream->cuts_when_caught_up && !stream->must_cut && !stream->is_finishing)
			ask_for_upkeep(stream, &stream->must_cut);
	}
	serve_sync_waiters(stream);
	if (stream->is_finishing && !stream->sync_waiters &&
	    (pieces->has_ended || backlog_is_caught_up(&pieces->backlog)))
		pieces_close_last(pieces);
}

static void write_all_held(struct stream *stream)
{
	struct pieces *pieces = &stream->pieces;
	AUTO(slice_list_release) slice_list clocks = { 0 };
	struct piece *piece = pieces->current;
	struct error err;

	if (piece && piece->file.clocks_written < pieces->metadata->clocks.count &&
	    metadata_new_clocks(pieces->metadata, &piece->file, &clocks, &err) == 0)
		output_submit_all(piece->output, &clocks);
	backlog_make_all_due(&pieces->backlog);
	stream->is_writing = true;
	upkeep(stream);
}

static void on_period_flushed(void *context, const struct error *failure, const char *result)
{
	struct stream *stream = context;

	(void)failure, (void)result;
	/* Once this period's blocks are written, nothing later mentions what only earlier ones did.
	 */
	stream->next_horizon_ns = stream->last_period_began_ns;
	stream->last_period_began_ns = stream->period_began_ns;
	stream->period_began_ns = 0;
	write_all_held(stream);
}

static void on_write_period(void *context)
{
	struct flush_flags flags = { .initiator = FLUSH_BY_SERVICE, .reason = FLUSH_PERIODIC };
	struct stream *stream = context;

	timer_cancel(&stream->early_write_timer);
	/* A producer that is slow to flush must not keep the rest from the file. */
	if (stream->period_began_ns) {
		write_all_held(stream);
		return;
	}
	stream->period_began_ns = clock_boot_ns();
	sources_flush(stream->sources, flags, &stream->period_flushed);
}

static void on_rotation_flushed(void *context, const struct error *failure, const char *result)
{
	struct stream *stream = context;
	struct pieces *pieces = &stream->pieces;

	(void)failure, (void)result;
	stream->is_rotating = false;
	if (stream->is_finishing)
		return;
	write_all_held(stream);
	if (!pieces->current)
		return;
	/* Pieces with nothing in them would make --keep delete those that have something. */
	if (pieces->options.series->keep && !pieces->current->contents.has_data) {
		timer_after(&stream->rotate_timer, stream->env->loop,
			    pieces->options.rotate_time_ms);
		return;
	}
	stream->cuts_when_caught_up = true;
	upkeep(stream);
}

/* All that has happened goes into the old piece, or it would lie before the new one's start. */
static void on_rotate_time(void *context)
{
	struct flush_flags flags = { .initiator = FLUSH_BY_SERVICE, .reason = FLUSH_PERIODIC };
	struct stream *stream = context;
	struct pieces *pieces = &stream->pieces;
	uint64_t elapsed_ms = (clock_boot_ns() - pieces->metadata->all_started_ns) / NS_PER_MS;
	uint64_t duration_ms = stream->duration_ms;
	/* A sliver of a last piece would count as a whole one. */
	bool ends_soon = duration_ms && elapsed_ms < duration_ms + pieces->options.rotate_time_ms &&
			 elapsed_ms + pieces->options.rotate_time_ms / 4 > duration_ms;

	if (stream->is_rotating || ends_soon)
		return;
	stream->is_rotating = true;
	sources_flush(stream->sources, flags, &stream->rotation_flushed);
}

struct stream *stream_new(struct metadata *metadata, const struct pieces_options *options,
			  uint64_t duration_ms, struct error *err)
{
	AUTO_FREE struct stream *stream = calloc(1, sizeof(*stream));

	if (!stream) {
		error_no_memory(err);
		return NULL;
	}
	pieces_init(&stream->pieces, metadata, options,
		    (struct timer){ .fire = upkeep, .context = stream });
	stream->env = metadata->env;
	stream->sources = metadata->sources;
	stream->writer = metadata->env->writer;
	stream->duration_ms = duration_ms;
	stream->write_timer = (struct timer){ .fire = on_write_period, .context = stream };
	stream->early_write_timer = stream->write_timer;
	stream->rotate_timer = (struct timer){ .fire = on_rotate_time, .context = stream };
	stream->period_flushed =
		(struct completion){ .done = on_period_flushed, .context = stream };
	stream->rotation_flushed =
		(struct completion){ .done = on_rotation_flushed, .context = stream };
	if (open_piece(stream, err) < 0)
		return NULL;
	writer_on_filled(stream->writer, pump, stream);
	timer_every(&stream->write_timer, stream->env->loop, stream->env->plan->write_period_ms);
	return TAKE(stream);
}

void stream_free(struct stream *stream)
{
	if (!stream)
		return;
	writer_on_filled(stream->writer, NULL, NULL);
	stream->pieces.has_ended = true;
	serve_sync_waiters(stream);
	timer_cancel(&stream->write_timer);
	timer_cancel(&stream->early_write_timer);
	timer_cancel(&stream->rotate_timer);
	pieces_clear(&stream->pieces);
	free(stream);
}

struct pieces *stream_pieces(struct stream *stream)
{
	return &stream->pieces;
}

void stream_sync(struct stream *stream, struct completion *waiter)
{
	completion_add(&stream->sync_waiters, waiter);
	stream->sync_mark = 0;
	write_all_held(stream);
}

void stream_finish(struct stream *stream)
{
	stream->is_finishing = true;
	stream->must_cut &= !stream->cuts_when_caught_up;
	timer_cancel(&stream->write_timer);
	timer_cancel(&stream->early_write_timer);
	timer_cancel(&stream->rotate_timer);
	write_all_held(stream);
}
