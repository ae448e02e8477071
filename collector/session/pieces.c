#include "collector/session/pieces.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/units.h"

void pieces_init(struct pieces *pieces, struct metadata *metadata,
		 const struct pieces_options *options, struct timer upkeep_timer)
{
	const struct session_env *env = metadata->env;

	*pieces = (struct pieces){
		.metadata = metadata,
		.env = env,
		.writer = env->writer,
		.options = *options,
		.limit = size_limit_of(options->rotate_size ?: env->plan->size_limit,
				       options->rotate_size || options->rotate_time_ms,
				       env->plan->compression.codec != CODEC_NONE),
		.backlog.writer = env->writer,
		.upkeep_timer = upkeep_timer,
	};
	if (pieces->limit.rotates)
		writer_stop_keeping_names(env->writer);
	writer_set_horizon(env->writer, metadata->started_ns);
}

void pieces_clear(struct pieces *pieces)
{
	timer_cancel(&pieces->upkeep_timer);
	while (pieces->newest) {
		AUTO_FREE struct piece *piece = pieces->newest;

		pieces->newest = piece->older;
		output_free(piece->output);
	}
}

void pieces_end(struct pieces *pieces, const struct error *failure)
{
	pieces->has_ended = true;
	timer_after(&pieces->upkeep_timer, pieces->env->loop, 0);
	pieces->options.ended(pieces->options.context, failure);
}

static bool is_durable(const struct pieces *pieces)
{
	return pieces->env->plan->config->fflush_post_write ==
	       TRACE_CONFIG__FFLUSH_MODE__FFLUSH_ENABLED;
}

void pieces_make_durable(struct pieces *pieces)
{
	if (is_durable(pieces))
		output_sync(pieces->current->output);
}

/* Takes a head, or names. */
static void submit_names(struct piece *piece, slice_list *slices, bool may_be_new)
{
	struct pieces *pieces = piece->owner;

	size_limit_charge_names(&pieces->limit, &piece->contents, slice_list_size(slices),
				may_be_new ? writer_totals(pieces->writer)->name_bytes : 0);
	output_submit_all(piece->output, slices);
}

void pieces_take_data(struct pieces *pieces, unsigned buffer)
{
	struct piece *piece = pieces->current;
	struct extent *extent = &piece->file.extent;
	const struct block *block = writer_buffer(pieces->writer, buffer)->oldest;
	AUTO(slice_list_release) slice_list names = { 0 };
	struct error err;

	if (!writer_write_interned(pieces->writer, block, extent->file, &names)) {
		error_no_memory(&err);
		pieces_end(pieces, &err);
		return;
	}
	submit_names(piece, &names, true);
	if (pieces->limit.rotates)
		extent->until_ns = MAX(extent->until_ns,
				       block->next ? block->next->opened_ns : clock_boot_ns());
	piece->contents.has_data = piece->contents.lacks_names = true;
	piece->events += block->events;
	output_submit_data(piece->output,
			   writer_take(pieces->writer, buffer, pieces->limit.rotates));
}

/* Near a size limit they wait for the tail, so that they cannot take the events' half of it. */
void pieces_take_names(struct pieces *pieces, bool even_open_block)
{
	const struct buffer *names = writer_names(pieces->writer);

	while (names->oldest && names->oldest->used &&
	       (even_open_block || names->oldest != names->newest) &&
	       !size_limit_is_near(&pieces->limit, output_status(pieces->current->output),
				   names->oldest->used) &&
	       (even_open_block || output_status(pieces->current->output).backlog < MOST_IN_FLIGHT))
		output_submit_names(
			pieces->current->output,
			writer_take(pieces->writer, writer_buffer_count(pieces->writer), false));
}

static int make_tail(struct pieces *pieces, struct file_state *file, slice_list *slices,
		     struct error *err)
{
	if (!pieces->limit.rotates && !writer_keeps_names(pieces->writer)) {
		file->extent.has_names = false;
		notes_add(pieces->env->notes, NOTE_SHORTFALL,
			  "some processes and files may lack names: the output lagged too far "
			  "behind, or memory ran out");
	}
	return metadata_tail(pieces->metadata, file, slices, err);
}

void pieces_describe(struct pieces *pieces)
{
	struct piece *piece = pieces->current;
	AUTO(slice_list_release) slice_list names = { 0 };
	struct error err;

	if (metadata_names(pieces->metadata, &piece->file.extent, &names, &err) < 0)
		pieces_end(pieces, &err);
	submit_names(piece, &names, true);
	size_limit_note_described(&pieces->limit, &piece->contents,
				  output_status(piece->output).bytes);
}

/* Lets the sources forget the names that only closed pieces needed. */
static void advance_horizon(const struct pieces *pieces)
{
	uint64_t oldest_ns = 0;

	for (const struct piece *piece = pieces->newest; piece; piece = piece->older)
		if (!piece->is_closed)
			oldest_ns = piece->file.extent.from_ns;
	writer_set_horizon(pieces->writer, MAX(oldest_ns, writer_horizon(pieces->writer)));
}

static void close_piece(void *context, const struct error *flush_failure, const char *result)
{
	struct piece *piece = context;
	struct pieces *pieces = piece->owner;
	AUTO(slice_list_release) slice_list tail = { 0 };
	struct error err;

	(void)flush_failure, (void)result;
	if (make_tail(pieces, &piece->file, &tail, &err) < 0)
		pieces_end(pieces, &err);

	uint64_t tail_size = slice_list_size(&tail);
	submit_names(piece, &tail, true);
	size_limit_note_closed(&pieces->limit, &piece->contents, output_status(piece->output),
			       tail_size);
	if (pieces->current)
		pieces->current->contents.lacks_names |= pieces->current->contents.has_data;
	output_close(piece->output);
	piece->is_closed = true;
	pieces->options.changed(pieces->options.context);
	advance_horizon(pieces);
}

int pieces_open(struct pieces *pieces, struct error *err)
{
	bool is_first = !pieces->newest && !pieces->saved.files;
	struct output_options options = metadata_output_options(pieces->metadata);
	AUTO(slice_list_release) slice_list head = { 0 };
	AUTO_FREE struct piece *piece = calloc(1, sizeof(*piece));

	if (!piece)
		return error_no_memory(err);
	piece->owner = pieces;
	piece->named = (struct completion){ .done = close_piece, .context = piece };
	piece->file.is_main = is_first;
	piece->file.has_start = piece->file.extent.has_names = !pieces->limit.rotates;
	size_limit_note_described(&pieces->limit, &piece->contents, 0);
	piece->file.extent.from_ns =
		is_first ? pieces->metadata->started_ns : backlog_since(&pieces->backlog);
	if (pieces->limit.rotates)
		piece->file.extent.until_ns = piece->file.extent.from_ns;
	if (metadata_head(pieces->metadata, &piece->file, &head, err) < 0)
		return -err->code;
	if (!pieces->limit.rotates && pieces->limit.bytes &&
	    slice_list_size(&head) + LEAST_TAIL_ROOM > pieces->limit.bytes)
		return error_say(
			err, EINVAL,
			"max_file_size_bytes (-s) is %s, and the trace needs %s before any event",
			units_size(pieces->limit.bytes).text,
			units_size(slice_list_size(&head) + LEAST_TAIL_ROOM).text);

	options.target = pieces->options.target;
	options.series = pieces->options.series;
	options.publish_at_once = !pieces->limit.rotates;
	options.is_durable = is_durable(pieces);
	options.size_limit = pieces->limit.rotates ? 0 : pieces->limit.bytes;
	options.changed = pieces->upkeep_timer.fire;
	options.context = pieces->upkeep_timer.context;
	piece->output = output_new(pieces->env->loop, &options, err);
	if (!piece->output)
		return -err->code;
	submit_names(piece, &head, false);
	piece->older = pieces->newest;
	pieces->newest = pieces->current = TAKE(piece);
	pieces->count++;
	pieces_make_durable(pieces);
	return 0;
}

void pieces_check_outputs(struct pieces *pieces)
{
	for (struct piece **link = &pieces->newest, *piece; (piece = *link);) {
		struct output_status status = output_status(piece->output);

		if (status.is_over_budget && !pieces->has_ended)
			notes_add(pieces->env->notes, NOTE_SHORTFALL,
				  "the recording ended early: max_upload_per_day_bytes (%s) is "
				  "used up",
				  units_size(pieces->env->plan->daily_budget).text);
		if ((status.has_failed || status.is_over_budget) && !pieces->has_ended)
			pieces_end(pieces, NULL);
		if (!status.is_done) {
			link = &piece->older;
			continue;
		}
		if (status.was_cut)
			notes_add(pieces->env->notes, NOTE_SHORTFALL,
				  "some names did not fit in max_file_size_bytes (%s); raise it",
				  units_size(pieces->limit.bytes).text);
		if (pieces->options.rotate_size && status.bytes > pieces->limit.bytes)
			notes_add(pieces->env->notes, NOTE_WARNING,
				  "some pieces are larger than --rotate-size (%s), to hold the "
				  "names that "
				  "their events mention",
				  units_size(pieces->limit.bytes).text);
		if (status.has_failed)
			pieces_end(pieces, output_failure(piece->output));
		if (!status.was_discarded)
			saved_add(&pieces->saved, piece->output);
		output_free(piece->output);
		*link = piece->older;
		pieces->count--;
		free(piece);
	}
}

/* What a limit or a failure kept from the file, and whatever followed that. */
static void count_leftovers(struct pieces *pieces)
{
	struct piece *piece = pieces->current;
	struct output_status status = output_status(piece->output);
	uint64_t events = backlog_discard(&pieces->backlog) +
			  (status.is_over_budget ? piece->events - status.events : 0);

	if (events && !status.has_failed)
		writer_count_lost(pieces->writer, events, COUNT_AT_LEAST,
				  status.is_over_budget
					  ? "max_upload_per_day_bytes was used up"
					  : "the file had reached max_file_size_bytes");
}

void pieces_close_last(struct pieces *pieces)
{
	struct piece *piece = pieces->current;
	bool is_first = !piece->older && !pieces->saved.files;

	/* Only the output knows what the budget turned away. */
	if (pieces->env->plan->daily_budget && output_status(piece->output).backlog) {
		output_report_backlog(piece->output, 0);
		return;
	}
	count_leftovers(pieces);
	/* --keep would delete a real piece for its sake. */
	if (!piece->contents.has_data && !is_first && pieces->options.series->keep &&
	    !pieces->env->notes->has_shortfall)
		output_discard(piece->output);
	close_piece(TAKE(pieces->current), NULL, NULL);
}

bool pieces_are_open(const struct pieces *pieces)
{
	return pieces->current && output_status(pieces->current->output).is_open;
}

uint64_t pieces_bytes(const struct pieces *pieces)
{
	uint64_t bytes = pieces->saved.bytes;

	for (struct piece *piece = pieces->newest; piece; piece = piece->older)
		bytes += output_status(piece->output).bytes;
	return bytes;
}

int pieces_check_copyable(const struct pieces *pieces, struct error *err)
{
	if (pieces->limit.rotates)
		return error_say(err, ENOTSUP,
				 "a rotating recording has no ring to take a snapshot "
				 "of: its files already hold everything");
	const struct target *target = output_target(pieces->current->output);
	if (target->is_direct)
		return error_say(err, ENOTSUP,
				 "the recording streams to %s, which cannot be read back",
				 target->path);
	return 0;
}

int pieces_copy(struct pieces *pieces, struct output_options *options, slice_list *tail,
		struct error *err)
{
	struct output *output = pieces->current->output;
	struct file_state file = pieces->current->file;

	file.extent.file = 0; /* or the stream's own tail would go without this one's names */
	if (make_tail(pieces, &file, tail, err) < 0)
		return -err->code;
	options->prefix_fd = fcntl(output_target(output)->fd, F_DUPFD_CLOEXEC, 0);
	if (options->prefix_fd < 0)
		return error_set(err, errno, "open the streamed file");
	options->prefix_size = output_status(output).bytes;
	options->prefix_events = output_status(output).events;
	return 0;
}

bool pieces_need_sources(const struct pieces *pieces)
{
	for (const struct piece *piece = pieces->newest; piece; piece = piece->older)
		if (!piece->is_closed)
			return true;
	return false;
}
