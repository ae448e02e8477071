#include "collector/session/snapshots.h"

#include "base/cleanup.h"
#include "base/units.h"
#include "collector/session/loss_report.h"

/* Each can pin a whole ring's worth of blocks. */
#define MOST_ACTIVE 4

struct snapshot {
	struct snapshots *owner;
	struct flush_flags flags;
	struct target target;
	bool is_of_series;
	struct completion *waiter;
	struct timer delay;
	struct completion step;
	struct output *output;
	struct snapshot *next;
};

static void announce(struct snapshot *snapshot)
{
	struct snapshots *owner = snapshot->owner;
	struct output_status status = output_status(snapshot->output);
	char text[PATH_MAX + 128];
	int used = 0;

	if (snapshot->is_of_series) {
		saved_add(&owner->saved, snapshot->output);
		used = snprintf(text, sizeof(text), "wrote %s: ", owner->saved.last_path);
	}
	snprintf(text + used, sizeof(text) - used, "%s, %s events, %s lost",
		 units_size(status.bytes).text, units_count(status.events).text,
		 units_count(loss_report_events_lost(owner->metadata->sources->writer)).text);
	if (snapshot->is_of_series)
		owner->say("%s", text);
	completion_finish(&snapshot->waiter, NULL, text);
}

static void finish(struct snapshot *snapshot, const struct error *failure)
{
	struct snapshots *owner = snapshot->owner;
	struct snapshot **link = &owner->active;

	if (failure && snapshot->is_of_series) {
		notes_add(owner->metadata->sources->notes, NOTE_SHORTFALL, "a snapshot failed: %s",
			  failure->text);
		owner->has_failed = true;
	}
	if (failure)
		completion_finish(&snapshot->waiter, failure, NULL);
	else
		announce(snapshot);
	while (*link != snapshot)
		link = &(*link)->next;
	*link = snapshot->next;
	owner->active_count--;
	timer_cancel(&snapshot->delay);
	output_free(snapshot->output);
	target_close(&snapshot->target, false);
	free(snapshot);
}

static void on_output_changed(void *context)
{
	struct snapshot *snapshot = context;

	if (output_status(snapshot->output).is_done)
		finish(snapshot, output_failure(snapshot->output));
}

static int start_output(struct snapshot *snapshot, struct error *err)
{
	struct snapshots *owner = snapshot->owner;
	struct output_options options = metadata_output_options(owner->metadata);
	AUTO(slice_list_release) slice_list slices = { 0 };
	struct file_state file = { 0 };

	if (owner->stream ? stream_copy(owner->stream, &options, &slices, err) < 0
			  : metadata_buffers(owner->metadata, &file, &slices, err) < 0)
		return -err->code;
	options.target = snapshot->is_of_series ? NULL : &snapshot->target;
	options.series = owner->series;
	options.known_size = options.prefix_size + slice_list_size(&slices);
	options.changed = on_output_changed;
	options.context = snapshot;
	snapshot->output = output_new(owner->metadata->sources->loop, &options, err);
	if (!snapshot->output) {
		if (options.prefix_size)
			close(options.prefix_fd);
		return -err->code;
	}
	output_submit_all(snapshot->output, &slices);
	output_close(snapshot->output);
	return 0;
}

static void empty_buffer(struct writer *writer, unsigned index)
{
	for (struct block_slice slice; (slice = writer_take(writer, index, true)).block;)
		block_release(slice.block);
}

/* While a flush waits for slow sources, a ring may stretch rather than overwrite the incident. */
static void count_flushing(struct snapshots *snapshots, int change)
{
	struct sources *sources = snapshots->metadata->sources;
	TraceConfig__BufferConfig **configs = sources->plan->config->buffers;

	snapshots->flushing_count += change;
	for (size_t i = 0; !snapshots->stream && i < writer_buffer_count(sources->writer); i++) {
		writer_buffer(sources->writer, i)->is_stretched = snapshots->flushing_count > 0;
		if (change > 0 ? configs[i]->clear_before_clone && snapshots->flushing_count == 1
			       : configs[i]->transfer_on_clone)
			empty_buffer(sources->writer, i);
	}
}

static void on_data_ready(void *context, const struct error *failure, const char *result)
{
	struct snapshot *snapshot = context;
	struct error err;

	(void)result;
	if (!failure && start_output(snapshot, &err) < 0)
		failure = &err;
	count_flushing(snapshot->owner, -1);
	if (failure)
		finish(snapshot, failure);
}

/* A source that timed out has been noted; the snapshot holds the rest. */
static void on_flushed(void *context, const struct error *failure, const char *result)
{
	struct snapshot *snapshot = context;

	(void)failure;
	snapshot->step.done = on_data_ready;
	if (snapshot->owner->stream)
		stream_sync(snapshot->owner->stream, &snapshot->step);
	else
		on_data_ready(snapshot, NULL, result);
}

static void begin_flush(void *context)
{
	struct snapshot *snapshot = context;

	timer_cancel(&snapshot->delay);
	count_flushing(snapshot->owner, 1);
	sources_flush(snapshot->owner->metadata->sources, snapshot->flags, &snapshot->step);
}

int snapshots_take(struct snapshots *snapshots, const struct snapshot_request *request,
		   struct error *err)
{
	if (!request->target && !snapshots->series)
		return error_say(err, ENOTSUP,
				 "the output is no file to name snapshots after; use "
				 "'tracetap snapshot -o FILE'");
	if (snapshots->stream && stream_check_copyable(snapshots->stream, err) < 0)
		return -err->code;
	if (snapshots->active_count == MOST_ACTIVE)
		return error_say(err, EBUSY, "%d snapshots are already under way", MOST_ACTIVE);

	struct snapshot *snapshot = malloc(sizeof(*snapshot));
	if (!snapshot)
		return error_no_memory(err);
	*snapshot = (struct snapshot){
		.owner = snapshots,
		.flags = request->flags,
		.target = request->target ? *request->target : TARGET_INIT,
		.is_of_series = !request->target,
		.waiter = request->waiter,
		.delay = { .fire = begin_flush, .context = snapshot },
		.step = { .done = on_flushed, .context = snapshot },
		.next = snapshots->active,
	};
	if (request->target)
		request->target->fd = -1;
	snapshots->active = snapshot;
	snapshots->active_count++;
	timer_after(&snapshot->delay, snapshots->metadata->sources->loop, request->delay_ms);
	return 0;
}

void snapshots_hurry(struct snapshots *snapshots)
{
	for (struct snapshot *snapshot = snapshots->active; snapshot; snapshot = snapshot->next)
		if (timer_is_pending(&snapshot->delay))
			begin_flush(snapshot);
}

bool snapshots_have_own_work(const struct snapshots *snapshots)
{
	for (struct snapshot *snapshot = snapshots->active; snapshot; snapshot = snapshot->next)
		if (snapshot->is_of_series)
			return true;
	return false;
}

void snapshots_abandon(struct snapshots *snapshots)
{
	struct error err;

	error_say(&err, ECANCELED, "the recording ended before the snapshot was written");
	while (snapshots->active)
		finish(snapshots->active, &err);
}
