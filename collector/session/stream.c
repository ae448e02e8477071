#include "collector/session/stream.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/units.h"
#include "collector/session/backlog.h"

/* Beyond this, blocks wait in their buffer, where its ceiling applies. */
#define MOST_IN_FLIGHT (2 * BLOCK_SIZE)
#define MOST_PIECES 16
#define LEAST_TAIL_ROOM (2 * KIB)
#define LAST_STRETCH (2 * MIB)

/* One file. It takes data, then waits for a flush to learn all its names, then is closed. */
struct piece {
	struct stream *stream;
	struct output *output;
	struct file_state file;
	struct completion named;
	bool has_data, is_closed;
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
	uint64_t size_limit, tail_room;
	struct backlog backlog;
	struct timer write_timer, early_write_timer, rotate_timer, upkeep_timer;
	struct completion period_flushed;
	uint64_t period_began_ns; /* of the periodic flush under way, or 0 */
	uint64_t last_period_began_ns;
	struct completion *sync_waiters;
	uint64_t sync_mark; /* they wait until this much of `current` is written; 0: unknown */
	bool must_cut, is_finishing, has_ended;
	struct saved saved;
};

static void end_stream(struct stream *stream, const struct error *failure)
{
	stream->has_ended = true;
	timer_after(&stream->upkeep_timer, stream->env->loop, 0);
	stream->options.ended(stream->options.context, failure);
}

static bool rotates(const struct stream *stream)
{
	return stream->options.rotate_size || stream->options.rotate_time_ms;
}

static void reach_size_limit(struct stream *stream)
{
	if (rotates(stream)) {
		/* Not now: a source may be in the middle of its packets. */
		stream->must_cut = true;
		timer_after(&stream->upkeep_timer, stream->env->loop, 0);
		return;
	}
	notes_add(stream->env->notes, NOTE_REMARK,
		  "the recording ended on reaching max_file_size_bytes (%s)",
		  units_size(stream->size_limit).text);
	end_stream(stream, NULL);
}

/* Whether `size` more bytes would reach the end of a file that must never exceed its limit. */
static bool reaches_last_stretch(const struct stream *stream, uint64_t size)
{
	if (!stream->size_limit || rotates(stream))
		return false;
	struct output_status status = output_status(stream->current->output);
	return status.bytes + status.backlog + size + MIN(stream->size_limit / 2, LAST_STRETCH) >
	       stream->size_limit;
}

static uint64_t usual_tail_room(const struct stream *stream)
{
	return MIN(MAX(stream->size_limit / 16, LEAST_TAIL_ROOM), 256 * KIB);
}

/* Keeps room for the names that the file would end with if it took the whole backlog. */
static void measure_tail(struct stream *stream)
{
	AUTO(slice_list_release) slice_list names = { 0 };
	struct error unused; /* the room then stays as it is */

	if (!stream->current || !reaches_last_stretch(stream, backlog_size(&stream->backlog)))
		return;
	struct extent extent = { .from_ns = stream->current->file.extent.from_ns };
	if (metadata_names(stream->metadata, &extent, &names, &unused) == 0)
		stream->tail_room = MIN(usual_tail_room(stream) + slice_list_size(&names),
					stream->size_limit / 2);
}

static bool can_take(struct stream *stream, unsigned buffer)
{
	struct piece *piece = stream->current;
	struct output_status status = output_status(piece->output);
	size_t size = writer_buffer(stream->writer, buffer)->oldest->used;

	/* Only a flush tells what its names will weigh. */
	if (!backlog_is_due(&stream->backlog, buffer) && reaches_last_stretch(stream, size)) {
		if (!stream->period_began_ns && !stream->is_finishing)
			timer_after(&stream->early_write_timer, stream->env->loop, 0);
		return false;
	}
	if (status.backlog >= MOST_IN_FLIGHT) {
		output_report_backlog(piece->output, MOST_IN_FLIGHT / 2);
		return false;
	}
	if (!stream->size_limit || (rotates(stream) && !piece->has_data) ||
	    status.bytes + status.backlog + size + stream->tail_room <= stream->size_limit)
		return true;
	/* What is in flight may yet shrink by compression. */
	if (status.backlog && stream->env->plan->compression.codec != CODEC_NONE)
		output_report_backlog(piece->output, 0);
	else
		reach_size_limit(stream);
	return false;
}

static void pump(void *context)
{
	struct stream *stream = context;

	while (stream->current && !stream->has_ended && !stream->must_cut) {
		int index = backlog_next_buffer(&stream->backlog);

		if (index < 0 || !can_take(stream, index))
			return;
		AUTO(slice_list_release) slice_list names = { 0 };
		struct error err;

		if (!writer_write_interned(stream->writer,
					   writer_buffer(stream->writer, index)->oldest,
					   stream->current->file.serial, &names)) {
			error_no_memory(&err);
			end_stream(stream, &err);
			return;
		}
		output_submit_all(stream->current->output, &names);
		stream->current->has_data = true;
		output_submit_data(stream->current->output,
				   writer_take(stream->writer, index, rotates(stream)));
	}
}

static int make_tail(struct stream *stream, struct file_state *file, slice_list *slices,
		     struct error *err)
{
	file->extent.whole &= !stream->has_ended && !backlog_has_overflowed(&stream->backlog);
	return metadata_tail(stream->metadata, file, slices, err);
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
	stream->tail_room =
		MIN(MAX(stream->tail_room, slice_list_size(&tail) * 9 / 8), stream->size_limit / 2);
	output_submit_all(piece->output, &tail);
	output_close(piece->output);
	piece->is_closed = true;
	stream->options.changed(stream->options.context);
	advance_horizon(stream);
}

static void upkeep(void *context);

static int open_piece(struct stream *stream, struct error *err)
{
	const struct plan *plan = stream->env->plan;
	bool is_first = !stream->pieces && !stream->saved.files;
	struct output_options options = metadata_output_options(stream->metadata);
	AUTO(slice_list_release) slice_list head = { 0 };
	AUTO_FREE struct piece *piece = calloc(1, sizeof(*piece));

	if (!piece)
		return error_no_memory(err);
	piece->stream = stream;
	piece->named = (struct completion){ .done = close_piece, .context = piece };
	piece->file.is_main = is_first;
	piece->file.extent.whole = !rotates(stream);
	piece->file.extent.from_ns =
		is_first ? stream->metadata->started_ns : backlog_since(&stream->backlog);
	/* The blocks that are waiting mention what was named in the previous file. */
	if (metadata_head(stream->metadata, &piece->file, &head, err) < 0 ||
	    (!is_first && metadata_names(stream->metadata, &piece->file.extent, &head, err) < 0))
		return -err->code;

	options.target = stream->options.target;
	options.series = stream->options.series;
	options.publish_at_once = !rotates(stream);
	options.sync_each_write =
		plan->config->fflush_post_write == TRACE_CONFIG__FFLUSH_MODE__FFLUSH_ENABLED;
	options.size_limit = rotates(stream) ? 0 : stream->size_limit;
	options.changed = upkeep;
	options.context = stream;
	piece->output = output_new(stream->env->loop, &options, err);
	if (!piece->output)
		return -err->code;
	output_submit_all(piece->output, &head);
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

	stream->must_cut = false;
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
				  units_size(stream->size_limit).text);
		if (status.has_failed)
			end_stream(stream, output_failure(piece->output));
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
	if (!stream->sync_mark && backlog_is_caught_up(&stream->backlog))
		stream->sync_mark = status.submitted;
	if (stream->sync_mark && status.submitted - status.backlog >= stream->sync_mark)
		completion_finish(&stream->sync_waiters, NULL, NULL);
	else if (stream->sync_mark)
		output_report_backlog(output, status.submitted - stream->sync_mark);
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
	if (stream->must_cut && !stream->has_ended && stream->piece_count < MOST_PIECES)
		cut(stream);
	pump(stream);
	serve_sync_waiters(stream);
	if (stream->is_finishing && !stream->sync_waiters &&
	    (stream->has_ended || backlog_is_caught_up(&stream->backlog)))
		close_piece(TAKE(stream->current), NULL, NULL);
}

static void write_all_held(struct stream *stream)
{
	AUTO(slice_list_release) slice_list clocks = { 0 };
	struct piece *piece = stream->current;
	struct error err;

	if (piece && piece->file.clocks_written < stream->metadata->clocks.count &&
	    metadata_new_clocks(stream->metadata, &piece->file, &clocks, &err) == 0)
		output_submit_all(piece->output, &clocks);
	measure_tail(stream);
	backlog_make_all_due(&stream->backlog);
	upkeep(stream);
}

static void on_period_flushed(void *context, const struct error *failure, const char *result)
{
	struct stream *stream = context;

	(void)failure, (void)result;
	/* Once the previous period's blocks are gone, no later file mentions what only they did. */
	if (backlog_is_caught_up(&stream->backlog) && stream->piece_count == 1 &&
	    stream->last_period_began_ns)
		writer_set_horizon(stream->writer, stream->last_period_began_ns);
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

static void on_rotate_time(void *context)
{
	struct stream *stream = context;

	write_all_held(stream);
	stream->must_cut = true;
	upkeep(stream);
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
	stream->size_limit = options->rotate_size ?: plan->config->max_file_size_bytes;
	stream->tail_room = usual_tail_room(stream);
	stream->backlog.writer = stream->writer;
	stream->write_timer = (struct timer){ .fire = on_write_period, .context = stream };
	stream->early_write_timer = stream->write_timer;
	stream->rotate_timer = (struct timer){ .fire = on_rotate_time, .context = stream };
	stream->upkeep_timer = (struct timer){ .fire = upkeep, .context = stream };
	stream->period_flushed =
		(struct completion){ .done = on_period_flushed, .context = stream };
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
