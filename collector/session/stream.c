#include "collector/session/stream.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/units.h"
#include "collector/session/backlog.h"
#include "collector/session/size_limit.h"

/* Beyond this, blocks wait in their buffer, where its ceiling applies. */
#define MOST_IN_FLIGHT (2 * BLOCK_SIZE)
#define MOST_PIECES 16
/* Names that wait in the sources' tables beyond this are written before the period is over. */
#define MOST_UNWRITTEN_NAMES (4 * MIB)

/* One file. It takes data, then waits for a flush to learn all its names, then is closed. */
struct piece {
	struct stream *stream;
	struct output *output;
	struct file_state file;
	struct completion named;
	uint64_t events;
	struct file_contents contents;
	bool is_closed;
	struct piece *older;
};

struct stream {
	struct metadata *metadata;
	const struct session_env *env;
	struct sources *sources;
	struct writer *writer;
	struct stream_options options;
	struct piece *pieces; /* newest first */
	struct piece *current;
	unsigned piece_count;
	struct size_limit limit;
	struct backlog backlog;
	struct timer write_timer, early_write_timer, rotate_timer, upkeep_timer;
	struct completion period_flushed;
	uint64_t period_began_ns; /* of the periodic flush under way, or 0 */
	uint64_t last_period_began_ns;
	struct completion *sync_waiters;
	uint64_t sync_mark; /* they wait until this much of `current` is written; 0: unknown */
	uint64_t names_at_period; /* the writer's name_bytes at the last write */
	struct completion rotation_flushed;
	uint64_t next_horizon_ns;
	bool is_writing,
		is_rotating; /* a write has not caught up; a flush before a cut is under way */
	bool must_describe, must_cut, cuts_when_caught_up, is_finishing, has_ended;
	struct saved saved;
};

static void end_stream(struct stream *stream, const struct error *failure)
{
	stream->has_ended = true;
	timer_after(&stream->upkeep_timer, stream->env->loop, 0);
	stream->options.ended(stream->options.context, failure);
}

static bool is_durable(const struct stream *stream)
{
	return stream->env->plan->config->fflush_post_write ==
	       TRACE_CONFIG__FFLUSH_MODE__FFLUSH_ENABLED;
}

static bool rotates(const struct stream *stream)
{
	return stream->limit.rotates;
}

/* For work that must not be done while a source is in the middle of its packets. */
static void ask_for_upkeep(struct stream *stream, bool *chore)
{
	*chore = true;
	timer_after(&stream->upkeep_timer, stream->env->loop, 0);
}

static void ask_for_early_write(struct stream *stream)
{
	if (!stream->period_began_ns && !stream->is_finishing &&
	    !timer_is_pending(&stream->early_write_timer))
		timer_after(&stream->early_write_timer, stream->env->loop, 0);
}

/* Takes a head, or names. */
static void submit_names(struct piece *piece, slice_list *slices, bool may_be_new)
{
	struct stream *stream = piece->stream;

	size_limit_charge_names(&stream->limit, &piece->contents, slice_list_size(slices),
				may_be_new ? writer_totals(stream->writer)->name_bytes : 0);
	output_submit_all(piece->output, slices);
}

static void reach_size_limit(struct stream *stream, const struct buffer *buffer)
{
	const struct piece *older = stream->current->older;

	if (!rotates(stream)) {
		notes_add(stream->env->notes, NOTE_REMARK,
			  "the recording ended on reaching max_file_size_bytes (%s)",
			  units_size(stream->limit.bytes).text);
		end_stream(stream, NULL);
		return;
	}
	/* Only its flush shows how many names there are, so that is awaited while the buffer
	 * allows. */
	if (older && !older->is_closed && buffer->held < buffer->ceiling / 2)
		return;
	ask_for_upkeep(stream, stream->current->contents.lacks_names ? &stream->must_describe
								     : &stream->must_cut);
}

static bool can_take(struct stream *stream, unsigned index)
{
	const struct buffer *buffer = writer_buffer(stream->writer, index);
	struct piece *piece = stream->current;
	struct output_status status = output_status(piece->output);

	/* Only a flush tells what its names will weigh. */
	if (!backlog_is_due(&stream->backlog, index) &&
	    size_limit_is_near(&stream->limit, status, buffer->oldest->used)) {
		ask_for_early_write(stream);
		return false;
	}
	if (status.backlog >= MOST_IN_FLIGHT) {
		output_report_backlog(piece->output, MOST_IN_FLIGHT / 2);
		return false;
	}
	switch (size_limit_judge(&stream->limit, &piece->contents, status, buffer->oldest->used,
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

static void take_data(struct stream *stream, unsigned buffer)
{
	struct piece *piece = stream->current;
	struct extent *extent = &piece->file.extent;
	const struct block *block = writer_buffer(stream->writer, buffer)->oldest;
	AUTO(slice_list_release) slice_list names = { 0 };
	struct error err;

	if (!writer_write_interned(stream->writer, block, extent->file, &names)) {
		error_no_memory(&err);
		end_stream(stream, &err);
		return;
	}
	submit_names(piece, &names, true);
	if (rotates(stream))
		extent->until_ns = MAX(extent->until_ns,
				       block->next ? block->next->opened_ns : clock_boot_ns());
	piece->contents.has_data = piece->contents.lacks_names = true;
	piece->events += block->events;
	output_submit_data(piece->output, writer_take(stream->writer, buffer, rotates(stream)));
}

/* Near a size limit they wait for the tail, so that they cannot take the events' half of it. */
static void take_names(struct stream *stream, bool even_open_block)
{
	const struct buffer *names = writer_names(stream->writer);

	while (names->oldest && names->oldest->used &&
	       (even_open_block || names->oldest != names->newest) &&
	       !size_limit_is_near(&stream->limit, output_status(stream->current->output),
				   names->oldest->used) &&
	       (even_open_block || output_status(stream->current->output).backlog < MOST_IN_FLIGHT))
		output_submit_names(
			stream->current->output,
			writer_take(stream->writer, writer_buffer_count(stream->writer), false));
}

static void pump(void *context)
{
	struct stream *stream = context;

	if (!stream->current || stream->has_ended)
		return;
	if (!rotates(stream))
		take_names(stream, false);
	else if (writer_totals(stream->writer)->name_bytes - stream->names_at_period >
		 MOST_UNWRITTEN_NAMES)
		ask_for_early_write(stream);
	/* A file's size is judged block by block, as they come. */
	if (!stream->limit.bytes && !backlog_is_worth_writing(&stream->backlog))
		return;
	while (!stream->has_ended && !stream->must_cut && !stream->must_describe) {
		int index = backlog_next_buffer(&stream->backlog);

		if (index < 0 || !can_take(stream, index))
			return;
		take_data(stream, index);
	}
}

static int make_tail(struct stream *stream, struct file_state *file, slice_list *slices,
		     struct error *err)
{
	if (!rotates(stream) && !writer_keeps_names(stream->writer)) {
		file->extent.has_names = false;
		notes_add(stream->env->notes, NOTE_SHORTFALL,
			  "some processes and files may lack names: the output lagged too far "
			  "behind, or memory ran out");
	}
	return metadata_tail(stream->metadata, file, slices, err);
}

/* Gives a rotated piece the names that its data so far mentions. */
static void describe(struct stream *stream)
{
	struct piece *piece = stream->current;
	AUTO(slice_list_release) slice_list names = { 0 };
	struct error err;

	if (metadata_names(stream->metadata, &piece->file.extent, &names, &err) < 0)
		end_stream(stream, &err);
	submit_names(piece, &names, true);
	stream->must_describe = false;
	size_limit_note_described(&stream->limit, &piece->contents,
				  output_status(piece->output).bytes);
}

/* Lets the sources forget the names that only closed pieces needed. */
static void advance_horizon(const struct stream *stream)
{
	uint64_t oldest_ns = 0;

	for (const struct piece *piece = stream->pieces; piece; piece = piece->older)
		if (!piece->is_closed)
			oldest_ns = piece->file.extent.from_ns;
	writer_set_horizon(stream->writer, MAX(oldest_ns, writer_horizon(stream->writer)));
}

static void close_piece(void *context, const struct error *flush_failure, const char *result)
{
	struct piece *piece = context;
	struct stream *stream = piece->stream;
	AUTO(slice_list_release) slice_list tail = { 0 };
	struct error err;

	(void)flush_failure, (void)result;
	if (make_tail(stream, &piece->file, &tail, &err) < 0)
		end_stream(stream, &err);

	uint64_t tail_size = slice_list_size(&tail);
	submit_names(piece, &tail, true);
	size_limit_note_closed(&stream->limit, &piece->contents, output_status(piece->output),
			       tail_size);
	if (stream->current)
		stream->current->contents.lacks_names |= stream->current->contents.has_data;
	output_close(piece->output);
	piece->is_closed = true;
	stream->options.changed(stream->options.context);
	advance_horizon(stream);
}

static void upkeep(void *context);

static int open_piece(struct stream *stream, struct error *err)
{
	bool is_first = !stream->pieces && !stream->saved.files;
	struct output_options options = metadata_output_options(stream->metadata);
	AUTO(slice_list_release) slice_list head = { 0 };
	AUTO_FREE struct piece *piece = calloc(1, sizeof(*piece));

	if (!piece)
		return error_no_memory(err);
	piece->stream = stream;
	piece->named = (struct completion){ .done = close_piece, .context = piece };
	piece->file.is_main = is_first;
	piece->file.has_start = piece->file.extent.has_names = !rotates(stream);
	size_limit_note_described(&stream->limit, &piece->contents, 0);
	piece->file.extent.from_ns =
		is_first ? stream->metadata->started_ns : backlog_since(&stream->backlog);
	if (rotates(stream))
		piece->file.extent.until_ns = piece->file.extent.from_ns;
	if (metadata_head(stream->metadata, &piece->file, &head, err) < 0)
		return -err->code;
	if (!rotates(stream) && stream->limit.bytes &&
	    slice_list_size(&head) + LEAST_TAIL_ROOM > stream->limit.bytes)
		return error_say(
			err, EINVAL,
			"max_file_size_bytes (-s) is %s, and the trace needs %s before any event",
			units_size(stream->limit.bytes).text,
			units_size(slice_list_size(&head) + LEAST_TAIL_ROOM).text);

	options.target = stream->options.target;
	options.series = stream->options.series;
	options.publish_at_once = !rotates(stream);
	options.is_durable = is_durable(stream);
	options.size_limit = rotates(stream) ? 0 : stream->limit.bytes;
	options.changed = upkeep;
	options.context = stream;
	piece->output = output_new(stream->env->loop, &options, err);
	if (!piece->output)
		return -err->code;
	submit_names(piece, &head, false);
	if (is_durable(stream))
		output_sync(piece->output);
	piece->older = stream->pieces;
	stream->pieces = stream->current = TAKE(piece);
	stream->piece_count++;
	stream->sync_mark = 0;
	if (stream->options.rotate_time_ms && !stream->is_finishing)
		timer_after(&stream->rotate_timer, stream->env->loop,
			    stream->options.rotate_time_ms);
	return 0;
}

static void cut(struct stream *stream)
{
	struct flush_flags flags = { .initiator = FLUSH_BY_SERVICE, .reason = FLUSH_EXPLICIT };
	struct piece *full = stream->current;
	struct error err;

	stream->must_cut = stream->cuts_when_caught_up = false;
	if (open_piece(stream, &err) < 0) {
		end_stream(stream, &err);
		return;
	}
	sources_clear_state(stream->sources);
	sources_flush(stream->sources, flags, &full->named);
}

static void check_outputs(struct stream *stream)
{
	for (struct piece **link = &stream->pieces, *piece; (piece = *link);) {
		struct output_status status = output_status(piece->output);

		if (status.is_over_budget && !stream->has_ended)
			notes_add(stream->env->notes, NOTE_SHORTFALL,
				  "the recording ended early: max_upload_per_day_bytes (%s) is "
				  "used up",
				  units_size(stream->env->plan->daily_budget).text);
		if ((status.has_failed || status.is_over_budget) && !stream->has_ended)
			end_stream(stream, NULL);
		if (!status.is_done) {
			link = &piece->older;
			continue;
		}
		if (status.was_cut)
			notes_add(stream->env->notes, NOTE_SHORTFALL,
				  "some names did not fit in max_file_size_bytes (%s); raise it",
				  units_size(stream->limit.bytes).text);
		if (stream->options.rotate_size && status.bytes > stream->limit.bytes)
			notes_add(stream->env->notes, NOTE_WARNING,
				  "some pieces are larger than --rotate-size (%s), to hold the "
				  "names that "
				  "their events mention",
				  units_size(stream->limit.bytes).text);
		if (status.has_failed)
			end_stream(stream, output_failure(piece->output));
		if (!status.was_discarded)
			saved_add(&stream->saved, piece->output);
		output_free(piece->output);
		*link = piece->older;
		stream->piece_count--;
		free(piece);
	}
}

static void serve_sync_waiters(struct stream *stream)
{
	struct error err;

	if (!stream->sync_waiters)
		return;
	if (stream->has_ended || !stream->current) {
		error_say(&err, ECANCELED, "the recording has ended");
		completion_finish(&stream->sync_waiters, &err, NULL);
		return;
	}

	struct output *output = stream->current->output;
	struct output_status status = output_status(output);
	if (!stream->sync_mark && !stream->is_writing)
		stream->sync_mark = status.submitted;
	if (stream->sync_mark && status.submitted - status.backlog >= stream->sync_mark)
		completion_finish(&stream->sync_waiters, NULL, NULL);
	else if (stream->sync_mark)
		output_report_backlog(output, status.submitted - stream->sync_mark);
}

/* What a limit or a failure kept from the file, and whatever followed that. */
static void count_leftovers(struct stream *stream)
{
	struct piece *piece = stream->current;
	struct output_status status = output_status(piece->output);
	uint64_t events = backlog_discard(&stream->backlog) +
			  (status.is_over_budget ? piece->events - status.events : 0);

	if (events && !status.has_failed)
		writer_count_lost(stream->writer, events, COUNT_AT_LEAST,
				  status.is_over_budget
					  ? "max_upload_per_day_bytes was used up"
					  : "the file had reached max_file_size_bytes");
}

static void close_last_piece(struct stream *stream)
{
	struct piece *piece = stream->current;
	bool is_first = !piece->older && !stream->saved.files;

	/* Only the output knows what the budget turned away. */
	if (stream->env->plan->daily_budget && output_status(piece->output).backlog) {
		output_report_backlog(piece->output, 0);
		return;
	}
	count_leftovers(stream);
	/* --keep would delete a real piece for its sake. */
	if (!piece->contents.has_data && !is_first && stream->options.series->keep &&
	    !stream->env->notes->has_shortfall)
		output_discard(piece->output);
	close_piece(TAKE(stream->current), NULL, NULL);
}

/* Once all that was due is in the file, its names follow, and the sources may forget older ones. */
static void end_write(struct stream *stream)
{
	stream->is_writing = false;
	if (rotates(stream))
		describe(stream);
	else
		take_names(stream, true);
	if (is_durable(stream))
		output_sync(stream->current->output);
	if (stream->piece_count == 1)
		writer_set_horizon(stream->writer,
				   MAX(stream->next_horizon_ns, writer_horizon(stream->writer)));
	stream->names_at_period = writer_totals(stream->writer)->name_bytes;
}

/* Runs from the loop itself, where the writer is free. */
static void upkeep(void *context)
{
	struct stream *stream = context;

	stream->options.changed(stream->options.context);
	check_outputs(stream);
	if (!stream->current) {
		serve_sync_waiters(stream);
		return;
	}
	if (stream->must_describe && !stream->has_ended)
		describe(stream);
	if (stream->must_cut && !stream->has_ended && stream->piece_count < MOST_PIECES)
		cut(stream);
	pump(stream);
	if (!stream->has_ended && backlog_is_caught_up(&stream->backlog)) {
		if (stream->is_writing)
			end_write(stream);
		if (stream->cuts_when_caught_up && !stream->must_cut && !stream->is_finishing)
			ask_for_upkeep(stream, &stream->must_cut);
	}
	serve_sync_waiters(stream);
	if (stream->is_finishing && !stream->sync_waiters &&
	    (stream->has_ended || backlog_is_caught_up(&stream->backlog)))
		close_last_piece(stream);
}

static void write_all_held(struct stream *stream)
{
	AUTO(slice_list_release) slice_list clocks = { 0 };
	struct piece *piece = stream->current;
	struct error err;

	if (piece && piece->file.clocks_written < stream->metadata->clocks.count &&
	    metadata_new_clocks(stream->metadata, &piece->file, &clocks, &err) == 0)
		output_submit_all(piece->output, &clocks);
	backlog_make_all_due(&stream->backlog);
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

	(void)failure, (void)result;
	stream->is_rotating = false;
	if (stream->is_finishing)
		return;
	write_all_held(stream);
	if (!stream->current)
		return;
	/* Pieces with nothing in them would make --keep delete those that have something. */
	if (stream->options.series->keep && !stream->current->contents.has_data) {
		timer_after(&stream->rotate_timer, stream->env->loop,
			    stream->options.rotate_time_ms);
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
	uint64_t elapsed_ms = (clock_boot_ns() - stream->metadata->all_started_ns) / NS_PER_MS;
	uint64_t duration_ms = stream->options.duration_ms;
	/* A sliver of a last piece would count as a whole one. */
	bool ends_soon = duration_ms && elapsed_ms < duration_ms + stream->options.rotate_time_ms &&
			 elapsed_ms + stream->options.rotate_time_ms / 4 > duration_ms;

	if (stream->is_rotating || ends_soon)
		return;
	stream->is_rotating = true;
	sources_flush(stream->sources, flags, &stream->rotation_flushed);
}

struct stream *stream_new(struct metadata *metadata, const struct stream_options *options,
			  struct error *err)
{
	AUTO_FREE struct stream *stream = calloc(1, sizeof(*stream));
	const struct plan *plan = metadata->env->plan;

	if (!stream) {
		error_no_memory(err);
		return NULL;
	}
	stream->metadata = metadata;
	stream->env = metadata->env;
	stream->sources = metadata->sources;
	stream->writer = metadata->env->writer;
	stream->options = *options;
	stream->limit = size_limit_of(options->rotate_size ?: plan->size_limit,
				      options->rotate_size || options->rotate_time_ms,
				      plan->compression.codec != CODEC_NONE);
	stream->backlog.writer = stream->writer;
	stream->write_timer = (struct timer){ .fire = on_write_period, .context = stream };
	stream->early_write_timer = stream->write_timer;
	stream->rotate_timer = (struct timer){ .fire = on_rotate_time, .context = stream };
	stream->upkeep_timer = (struct timer){ .fire = upkeep, .context = stream };
	stream->period_flushed =
		(struct completion){ .done = on_period_flushed, .context = stream };
	stream->rotation_flushed =
		(struct completion){ .done = on_rotation_flushed, .context = stream };
	if (rotates(stream))
		writer_stop_keeping_names(stream->writer);
	writer_set_horizon(stream->writer, metadata->started_ns);
	if (open_piece(stream, err) < 0)
		return NULL;
	writer_on_filled(stream->writer, pump, stream);
	timer_every(&stream->write_timer, stream->env->loop, plan->write_period_ms);
	return TAKE(stream);
}

void stream_free(struct stream *stream)
{
	if (!stream)
		return;
	writer_on_filled(stream->writer, NULL, NULL);
	stream->has_ended = true;
	serve_sync_waiters(stream);
	timer_cancel(&stream->write_timer);
	timer_cancel(&stream->early_write_timer);
	timer_cancel(&stream->rotate_timer);
	timer_cancel(&stream->upkeep_timer);
	while (stream->pieces) {
		AUTO_FREE struct piece *piece = stream->pieces;

		stream->pieces = piece->older;
		output_free(piece->output);
	}
	free(stream);
}

bool stream_is_open(struct stream *stream)
{
	return stream->current && output_status(stream->current->output).is_open;
}

uint64_t stream_bytes(struct stream *stream)
{
	uint64_t bytes = stream->saved.bytes;

	for (struct piece *piece = stream->pieces; piece; piece = piece->older)
		bytes += output_status(piece->output).bytes;
	return bytes;
}

void stream_sync(struct stream *stream, struct completion *waiter)
{
	completion_add(&stream->sync_waiters, waiter);
	stream->sync_mark = 0;
	write_all_held(stream);
}

int stream_check_copyable(const struct stream *stream, struct error *err)
{
	if (rotates(stream))
		return error_say(err, ENOTSUP,
				 "a rotating recording has no ring to take a snapshot "
				 "of: its files already hold everything");
	const struct target *target = output_target(stream->current->output);
	if (target->is_direct)
		return error_say(err, ENOTSUP,
				 "the recording streams to %s, which cannot be read back",
				 target->path);
	return 0;
}

int stream_copy(struct stream *stream, struct output_options *options, slice_list *tail,
		struct error *err)
{
	struct output *output = stream->current->output;
	struct file_state file = stream->current->file;

	if (make_tail(stream, &file, tail, err) < 0)
		return -err->code;
	options->prefix_fd = fcntl(output_target(output)->fd, F_DUPFD_CLOEXEC, 0);
	if (options->prefix_fd < 0)
		return error_set(err, errno, "open the streamed file");
	options->prefix_size = output_status(output).bytes;
	options->prefix_events = output_status(output).events;
	return 0;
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

bool stream_needs_sources(const struct stream *stream)
{
	for (const struct piece *piece = stream->pieces; piece; piece = piece->older)
		if (!piece->is_closed)
			return true;
	return false;
}

bool stream_is_done(const struct stream *stream)
{
	return !stream->pieces;
}

const struct saved *stream_saved(const struct stream *stream)
{
	return &stream->saved;
}
