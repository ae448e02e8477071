#include "collector/session/snapshots.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/units.h"
#include "collector/session/loss_report.h"

/* Each can pin a whole ring's worth of blocks. */
#define MOST_ACTIVE 4
#define MOST_WAITING 32
#define REVIEW_PERIOD_MS 100
/* A reader that takes nothing for this long loses its snapshot, if it is in the way. */
#define STALL_NS (2 * NS_PER_S)
/* How long a slow one can hold up the exit. */
#define READER_GRACE_NS (10 * NS_PER_S)

enum snapshot_stage {
	SNAPSHOT_WAITING,
	SNAPSHOT_FLUSHING,
	SNAPSHOT_WRITING,
};

struct snapshot {
	struct snapshots *owner;
	enum snapshot_stage stage;
	struct flush_flags flags;
	struct target target;
	bool is_of_series, consumes, is_cancelled, has_sealed;
	uint64_t due_ns;
	struct completion *waiters;
	struct completion step;
	struct output *output;
	uint64_t bytes_seen, moved_ns;
	struct snapshot *next;
};

static bool transfers(const struct snapshot *snapshot, size_t buffer)
{
	const struct snapshots *owner = snapshot->owner;

	return !owner->stream &&
	       (snapshot->consumes || owner->env->plan->config->buffers[buffer]->transfer_on_clone);
}

static bool transfers_any(const struct snapshot *snapshot)
{
	for (size_t i = 0; i < writer_buffer_count(snapshot->owner->env->writer); i++)
		if (transfers(snapshot, i))
			return true;
	return false;
}

/* What a snapshot takes away leaves its buffer only once it is safe in the file. */
static void end_transfer(const struct snapshot *snapshot, bool is_written)
{
	struct writer *writer = snapshot->owner->env->writer;

	for (size_t i = 0; snapshot->has_sealed && i < writer_buffer_count(writer); i++) {
		if (is_written)
			writer_drop_sealed(writer, i);
		else
			buffer_seal(writer_buffer(writer, i), false);
	}
}

static void announce(struct snapshot *snapshot)
{
	struct snapshots *owner = snapshot->owner;
	const struct writer *writer = owner->env->writer;
	struct output_status status = output_status(snapshot->output);
	const char *path = output_target(snapshot->output)->path;
	char text[PATH_MAX + 160];
	int used = 0;

	if (snapshot->is_of_series) {
		saved_add(&owner->saved, snapshot->output);
		used = snprintf(text, sizeof(text), "wrote %s: ", path);
	}
	snprintf(text + used, sizeof(text) - used, "%s, %s events, %s lost",
		 units_size(status.bytes).text, units_count(status.events).text,
		 loss_report_text(loss_report_total(writer), writer_totals(writer)->is_lower_bound)
			 .text);
	if (snapshot->is_of_series)
		owner->env->say("%s", text);
	if (snapshot->is_of_series && owner->on_saved)
		owner->on_saved(owner->saved_context, path);
	completion_finish(&snapshot->waiters, NULL, text);
}

static void finish(struct snapshot *snapshot, const struct error *failure)
{
	struct snapshots *owner = snapshot->owner;
	struct snapshot **link = &owner->first;

	while (*link != snapshot)
		link = &(*link)->next;
	*link = snapshot->next;
	end_transfer(snapshot, !failure);
	if (failure && snapshot->is_of_series) {
		error_say(&owner->failure, failure->code, "a snapshot failed: %s", failure->text);
		notes_add(owner->env->notes, NOTE_SHORTFALL, "%s", owner->failure.text);
	}
	if (failure)
		completion_finish(&snapshot->waiters, failure, NULL);
	else
		announce(snapshot);
	output_free(snapshot->output);
	target_close(&snapshot->target, false);
	free(snapshot);
	timer_after(&owner->review, owner->env->loop, 0);
	tell_of_change(owner->listener);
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

	if (snapshot->is_cancelled)
		return error_say(err, ECANCELED, "its client has gone");
	if (owner->stream ? pieces_copy(stream_pieces(owner->stream), &options, &slices, err) < 0
			  : metadata_buffers(owner->metadata, &file, &slices, err) < 0)
		return -err->code;
	options.target = snapshot->is_of_series ? NULL : &snapshot->target;
	options.series = owner->series;
	options.is_snapshot = true;
	options.known_size = options.prefix_size + slice_list_size(&slices);
	options.changed = on_output_changed;
	options.context = snapshot;
	snapshot->output = output_new(owner->env->loop, &options, err);
	if (!snapshot->output) {
		if (options.prefix_size)
			close(options.prefix_fd);
		return -err->code;
	}
	output_submit_all(snapshot->output, &slices);
	output_close(snapshot->output);
	snapshot->stage = SNAPSHOT_WRITING;
	snapshot->moved_ns = clock_boot_ns();
	for (size_t i = 0; i < writer_buffer_count(owner->env->writer); i++) {
		if (transfers(snapshot, i)) {
			buffer_seal(writer_buffer(owner->env->writer, i), true);
			snapshot->has_sealed = true;
		}
	}
	return 0;
}

/* While a flush waits for slow sources, a ring may stretch rather than overwrite the incident. */
static void count_flushing(struct snapshots *snapshots, int change)
{
	struct writer *writer = snapshots->env->writer;
	TraceConfig__BufferConfig **configs = snapshots->env->plan->config->buffers;

	snapshots->flushing_count += change;
	for (size_t i = 0; !snapshots->stream && i < writer_buffer_count(writer); i++) {
		writer_buffer(writer, i)->is_stretched = snapshots->flushing_count > 0;
		if (change > 0 && snapshots->flushing_count == 1 &&
		    configs[i]->clear_before_clone) {
			buffer_seal(writer_buffer(writer, i), true);
			writer_drop_sealed(writer, i);
		}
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
	tell_of_change(snapshot->owner->listener);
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

static void begin_flush(struct snapshot *snapshot)
{
	snapshot->stage = SNAPSHOT_FLUSHING;
	count_flushing(snapshot->owner, 1);
	sources_flush(snapshot->owner->metadata->sources, snapshot->flags, &snapshot->step);
}

static size_t count_waiting(const struct snapshots *snapshots, bool is_waiting)
{
	size_t count = 0;

	for (const struct snapshot *at = snapshots->first; at; at = at->next)
		count += (at->stage == SNAPSHOT_WAITING) == is_waiting;
	return count;
}

/* Snapshots that take data away go one at a time, so that each event is in one of them. */
static bool has_room_for(const struct snapshot *snapshot)
{
	return count_waiting(snapshot->owner, false) < (transfers_any(snapshot) ? 1 : MOST_ACTIVE);
}

static void drop_stalled(struct snapshots *snapshots, bool is_in_the_way, uint64_t now)
{
	bool is_late = snapshots->stopping_ns && now - snapshots->stopping_ns > READER_GRACE_NS;
	struct error err;

	for (struct snapshot *at = snapshots->first, *next; at; at = next) {
		next = at->next;
		if (at->stage != SNAPSHOT_WRITING || at->is_of_series)
			continue;
		uint64_t bytes = output_status(at->output).bytes;
		at->moved_ns = bytes == at->bytes_seen ? at->moved_ns : now;
		at->bytes_seen = bytes;
		if (is_late || (is_in_the_way && now - at->moved_ns > STALL_NS)) {
			error_say(&err, ETIMEDOUT, "the snapshot's reader stalled, and held up %s",
				  snapshots->stopping_ns ? "the stop" : "another snapshot");
			finish(at, &err);
		}
	}
}

static void review(void *context)
{
	struct snapshots *snapshots = context;
	uint64_t now = clock_boot_ns();
	uint64_t wait_ms = REVIEW_PERIOD_MS;
	bool is_one_held_up = false;

	for (struct snapshot *at = snapshots->first; at; at = at->next) {
		if (at->stage != SNAPSHOT_WAITING)
			continue;
		if (at->due_ns > now)
			wait_ms = MIN(wait_ms, (at->due_ns - now) / NS_PER_MS + 1);
		else if (has_room_for(at))
			begin_flush(at);
		else
			is_one_held_up = true;
	}
	if (snapshots->first)
		timer_after(&snapshots->review, snapshots->env->loop, wait_ms);
	drop_stalled(snapshots, is_one_held_up || snapshots->stopping_ns, now);
}

void snapshots_init(struct snapshots *snapshots, struct metadata *metadata,
		    struct change_listener listener)
{
	*snapshots = (struct snapshots){
		.env = metadata->env,
		.metadata = metadata,
		.listener = listener,
		.review = { .fire = review, .context = snapshots },
	};
}

/* A waiting file of the series that can serve one more request, if the queue is long. */
static struct snapshot *find_to_share(const struct snapshots *snapshots)
{
	struct snapshot *last = NULL;

	for (struct snapshot *at = snapshots->first; at; at = at->next)
		if (at->stage == SNAPSHOT_WAITING && at->is_of_series)
			last = at;
	bool is_held_up = last && last->due_ns <= clock_boot_ns();
	return count_waiting(snapshots, true) >= (is_held_up ? MOST_ACTIVE : MOST_WAITING) ? last
											   : NULL;
}

int snapshots_take(struct snapshots *snapshots, const struct snapshot_request *request,
		   struct error *err)
{
	uint64_t due_ns = clock_boot_ns() + request->delay_ms * NS_PER_MS;
	struct snapshot *snapshot = request->target ? NULL : find_to_share(snapshots);
	struct snapshot **link = &snapshots->first;

	if (!request->target && !snapshots->series)
		return error_say(err, ENOTSUP,
				 "the output is no file to name snapshots after; use "
				 "'tracetap snapshot -o FILE'");
	if (snapshots->stream && pieces_check_copyable(stream_pieces(snapshots->stream), err) < 0)
		return -err->code;
	if (snapshot) {
		snapshot->due_ns = MAX(snapshot->due_ns, due_ns);
		completion_add(&snapshot->waiters, request->waiter);
		return 0;
	}
	snapshot = malloc(sizeof(*snapshot));
	if (!snapshot)
		return error_no_memory(err);
	*snapshot = (struct snapshot){
		.owner = snapshots,
		.flags = request->flags,
		.target = request->target ? *request->target : TARGET_INIT,
		.is_of_series = !request->target,
		.consumes = request->consumes,
		.due_ns = due_ns,
		.waiters = request->waiter,
		.step = { .done = on_flushed, .context = snapshot },
	};
	snapshot->flags.reason = FLUSH_TRACE_CLONE;
	if (request->target)
		request->target->fd = -1;
	while (*link)
		link = &(*link)->next;
	*link = snapshot;
	timer_after(&snapshots->review, snapshots->env->loop, 0);
	return 0;
}

void snapshots_cancel(struct snapshots *snapshots, const struct completion *waiter)
{
	struct snapshot *snapshot = snapshots->first;
	struct error err;

	while (snapshot && (snapshot->is_of_series || snapshot->waiters != waiter))
		snapshot = snapshot->next;
	if (!snapshot)
		return;
	error_say(&err, ECANCELED, "its client has gone");
	snapshot->is_cancelled = true;
	/* A flush cannot forget its waiter. */
	if (snapshot->stage != SNAPSHOT_FLUSHING)
		finish(snapshot, &err);
}

/* No data comes after the last flush, so snapshots now share it whatever their number. */
void snapshots_hurry(struct snapshots *snapshots)
{
	struct snapshot *of_series = NULL;

	snapshots->stopping_ns = clock_boot_ns();
	for (struct snapshot **link = &snapshots->first, *at; (at = *link);) {
		bool is_waiting = at->stage == SNAPSHOT_WAITING;

		if (is_waiting && at->is_of_series && of_series) {
			completion_add(&of_series->waiters, at->waiters);
			*link = at->next;
			free(at);
			continue;
		}
		if (is_waiting)
			begin_flush(at);
		of_series = is_waiting && at->is_of_series ? at : of_series;
		link = &at->next;
	}
}

bool snapshots_are_transferring(const struct snapshots *snapshots)
{
	for (const struct snapshot *at = snapshots->first; at; at = at->next)
		if (at->has_sealed)
			return true;
	return false;
}

bool snapshots_need_sources(const struct snapshots *snapshots)
{
	return snapshots->flushing_count;
}

void snapshots_abandon(struct snapshots *snapshots)
{
	struct error err;

	error_say(&err, ECANCELED, "the recording ended before the snapshot was written");
	while (snapshots->first)
		finish(snapshots->first, &err);
	timer_cancel(&snapshots->review);
}
