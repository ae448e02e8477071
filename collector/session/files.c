#include "collector/session/files.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/units.h"
#include "collector/output/daily_quota.h"

#define STREAMED_NAMES_CEILING (64 * MIB)

static void setup_buffers(const struct files *files)
{
	const struct plan *plan = files->env->plan;
	const TraceConfig *config = plan->config;
	struct writer *writer = files->env->writer;
	uint64_t file_limit = files->options->rotate_size ?: config->max_file_size_bytes;
	uint64_t limit = MIN(file_limit ?: UINT64_MAX, plan->daily_budget ?: UINT64_MAX);

	for (size_t i = 0; i < config->n_buffers; i++) {
		struct buffer *buffer = writer_buffer(writer, i);
		enum buffer_policy policy = BUFFER_RING;

		if (plan->streams)
			policy = BUFFER_BACKLOG;
		else if (config->buffers[i]->fill_policy ==
			 TRACE_CONFIG__BUFFER_CONFIG__FILL_POLICY__DISCARD)
			policy = BUFFER_DISCARD;
		buffer_init(buffer, writer_pool(writer), policy, config->buffers[i]->size_kb * KIB);
		/* A file ends between two blocks, so a limit is met to within one. */
		if (plan->streams)
			buffer->block_target = MIN(buffer->block_target, MAX(limit / 32, 128));
	}
	if (plan->streams)
		writer_names(writer)->block_target = MIN(BLOCK_SIZE, MAX(limit / 32, 128));
	/* Past this, names come from the sources' tables when a file is finished. */
	writer_names(writer)->ceiling =
		plan->streams ? STREAMED_NAMES_CEILING : MIN(plan->buffers_size, SIZE_MAX) / 2;
}

static void on_part_changed(void *context)
{
	struct files *files = context;

	/* A failed snapshot is the recording's failure only if it leaves it with no file at all. */
	if (files->is_only_snapshots && !files->snapshots.first && !files->snapshots.saved.files &&
	    !files->failure.code)
		files->failure = files->snapshots.failure;
	tell_of_change(files->listener);
}

void files_init(struct files *files, struct metadata *metadata, const struct file_options *options,
		struct change_listener listener)
{
	*files = (struct files){
		.env = metadata->env,
		.metadata = metadata,
		.options = options,
		.listener = listener,
		.target = TARGET_INIT,
	};
	snapshots_init(&files->snapshots, metadata,
		       (struct change_listener){ on_part_changed, files });
	setup_buffers(files);
}

static int check_budget(const struct files *files, struct error *err)
{
	uint64_t budget = files->env->plan->daily_budget;
	struct daily_quota_balance balance = { 0 };
	int result = budget ? daily_quota_charge(DAILY_QUOTA_BYTES, 0, budget, &balance, err) : 0;

	if (balance.damaged_lines)
		notes_add(files->env->notes, NOTE_WARNING,
			  "the guardrails' state had %u damaged lines, which no longer count",
			  balance.damaged_lines);
	if (result == -EDQUOT)
		return error_say(
			err, EDQUOT,
			"%s were written in the last 24 hours, and max_upload_per_day_bytes "
			"allows %s; wait, or pass --no-guardrails or --reset-guardrails",
			units_size(balance.used).text, units_size(budget).text);
	return result < 0 ? error_wrap(err, "max_upload_per_day_bytes") : 0;
}

static int prepare_target(struct files *files, struct error *err)
{
	const struct file_options *options = files->options;

	if (options->fd <= 0)
		return target_prepare(&files->target, options->path,
				      options->no_clobber && !files->writes_to_series, err);
	target_adopt(&files->target, fcntl(options->fd, F_DUPFD_CLOEXEC, 0), options->path);
	return files->target.fd < 0 ? error_set(err, errno, "open %s", options->path) : 0;
}

int files_prepare(struct files *files, struct error *err)
{
	const struct file_options *options = files->options;

	files->writes_to_series =
		options->rotate_size || options->rotate_time_ms || series_is_timed(options->path);
	if (check_budget(files, err) < 0 || prepare_target(files, err) < 0)
		return -err->code;
	if (files->target.is_direct) {
		if (files->writes_to_series || options->keep || options->needs_series)
			return error_say(
				err, EINVAL,
				"rotation and snapshots make several files, so -o must name a "
				"file, not %s",
				files->target.path);
		return 0;
	}
	series_init(&files->series, files->target.path,
		    files->writes_to_series ? SERIES_BEFORE_EXTENSION : SERIES_AT_END,
		    options->keep);
	files->snapshots.series = &files->series;
	return 0;
}

static void end(void *context, const struct error *failure)
{
	struct files *files = context;

	if (failure && !files->failure.code)
		files->failure = *failure;
	files->is_full = true;
	tell_of_change(files->listener);
}

int files_open(struct files *files, uint64_t duration_ms, struct error *err)
{
	struct pieces_options options = {
		.target = files->writes_to_series ? NULL : &files->target,
		.series = &files->series,
		.rotate_size = files->options->rotate_size,
		.rotate_time_ms = files->options->rotate_time_ms,
		.ended = end,
		.changed = on_part_changed,
		.context = files,
	};

	if (!files->env->plan->streams)
		return 0;
	files->stream = files->snapshots.stream =
		stream_new(files->metadata, &options, duration_ms, err);
	return files->stream ? 0 : -err->code;
}

bool files_are_open(const struct files *files)
{
	return !files->stream || pieces_are_open(stream_pieces(files->stream));
}

void files_spare_memory(struct files *files)
{
	if (!files->stream || !files->target.is_in_memory || files->is_full)
		return;
	notes_add(files->env->notes, NOTE_SHORTFALL,
		  "the recording ended early: memory ran out, and the trace is on a file system in "
		  "memory; write it to a disk, or bound it with -s or --keep");
	files->is_full = true;
}

struct stream_flush {
	struct completion flushed;
	struct stream *stream;
	struct completion *waiter;
};

static void on_flushed(void *context, const struct error *failure, const char *result)
{
	AUTO_FREE struct stream_flush *flush = context;

	if (failure)
		completion_finish(&flush->waiter, failure, result);
	else
		stream_sync(flush->stream, flush->waiter);
}

int files_flush(struct files *files, struct flush_flags flags, struct completion *waiter,
		struct error *err)
{
	if (files->stream) {
		struct stream_flush *flush = malloc(sizeof(*flush));

		if (!flush)
			return error_no_memory(err);
		*flush = (struct stream_flush){ { on_flushed, flush }, files->stream, waiter };
		waiter = &flush->flushed;
	}
	sources_flush(files->metadata->sources, flags, waiter);
	return 0;
}

static void on_output_changed(void *context)
{
	struct files *files = context;

	if (!output_status(files->output).is_done)
		return;
	if (!output_failure(files->output))
		saved_add(&files->saved, files->output);
	if (output_status(files->output).was_cut)
		notes_add(files->env->notes, NOTE_SHORTFALL,
			  "the trace did not fit in max_file_size_bytes; raise it");
	end(files, output_failure(files->output));
	output_free(TAKE(files->output));
}

static int write_buffers(struct files *files, struct error *err)
{
	struct output_options options = metadata_output_options(files->metadata);
	AUTO(slice_list_release) slice_list slices = { 0 };
	struct file_state file = { .is_main = true };

	if (metadata_buffers(files->metadata, &file, &slices, err) < 0)
		return -err->code;
	options.target = files->writes_to_series ? NULL : &files->target;
	options.series = &files->series;
	options.known_size = slice_list_size(&slices);
	options.size_limit = files->env->plan->size_limit;
	options.changed = on_output_changed;
	options.context = files;
	files->output = output_new(files->env->loop, &options, err);
	if (!files->output)
		return -err->code;
	output_submit_all(files->output, &slices);
	output_close(files->output);
	return 0;
}

void files_finish(struct files *files, bool writes_buffers)
{
	struct error err;

	if (files->stream)
		stream_finish(files->stream);
	else if (writes_buffers && write_buffers(files, &err) < 0)
		end(files, &err);
	files->is_only_snapshots = !files->stream && !writes_buffers;
	on_part_changed(files);
}

bool files_need_sources(const struct files *files)
{
	return snapshots_need_sources(&files->snapshots) ||
	       (files->stream && pieces_need_sources(stream_pieces(files->stream)));
}

bool files_are_done(const struct files *files)
{
	return !files->output && (!files->stream || !stream_pieces(files->stream)->count) &&
	       !files->snapshots.first;
}

void files_release(struct files *files)
{
	stream_free(TAKE(files->stream));
	files->snapshots.stream = NULL;
	snapshots_abandon(&files->snapshots);
	output_free(TAKE(files->output));
	target_close(&files->target, false);
}

uint64_t files_streamed_bytes(const struct files *files)
{
	return files->stream ? pieces_bytes(stream_pieces(files->stream)) : 0;
}

uint64_t files_covered_from(const struct files *files)
{
	return files->env->plan->streams ? 0 : writer_horizon(files->env->writer);
}

const struct saved *files_saved(const struct files *files)
{
	return files->stream ? &stream_pieces(files->stream)->saved : &files->saved;
}
