/* A session's own files: choosing them before the start, and finishing them after the stop. */
#include "base/cleanup.h"
#include "base/units.h"
#include "collector/output/daily_quota.h"
#include "collector/session/state.h"

/* How long a client's snapshot, which may be going into a stalled pipe, can hold up the exit. */
#define CLIENT_GRACE_MS 10000

static int check_budget(struct session *session, struct error *err)
{
	uint64_t budget = session->plan->daily_budget;
	struct daily_quota_balance balance = { 0 };
	int result = budget ? daily_quota_charge(DAILY_QUOTA_BYTES, 0, budget, &balance, err) : 0;

	if (balance.damaged_lines)
		notes_add(session->sources.notes, NOTE_WARNING,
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

int session_prepare_files(struct session *session, struct error *err)
{
	const struct session_options *options = session->options;
	bool rotates = options->rotate_size || options->rotate_time_ms;

	session->writes_to_series = rotates || series_is_timed(options->output_path);
	if (check_budget(session, err) < 0 ||
	    target_prepare(&session->target, options->output_path,
			   options->no_clobber && !session->writes_to_series, err) < 0)
		return -err->code;
	if (session->target.is_direct) {
		if (session->writes_to_series || options->keep ||
		    options->sources.trigger_on_count ||
		    session->plan->trigger_mode == TRIGGERS_SNAPSHOT)
			return error_say(
				err, EINVAL,
				"rotation and snapshots make several files, so -o must name a "
				"file, not %s",
				session->target.path);
		return 0;
	}
	series_init(&session->series, session->target.path,
		    session->writes_to_series ? SERIES_BEFORE_EXTENSION : SERIES_AT_END,
		    options->keep);
	session->snapshots.series = &session->series;
	return 0;
}

static void on_stream_ended(void *context, const struct error *failure)
{
	if (failure)
		session_fail(context, failure);
	session_stop(context, FLUSH_BY_SERVICE);
}

int session_open_stream(struct session *session, struct error *err)
{
	struct stream_options options = {
		.target = session->writes_to_series ? NULL : &session->target,
		.series = &session->series,
		.rotate_size = session->options->rotate_size,
		.rotate_time_ms = session->options->rotate_time_ms,
		.ended = on_stream_ended,
		.context = session,
	};

	if (!session->plan->streams)
		return 0;
	session->stream = session->snapshots.stream = stream_new(&session->metadata, &options, err);
	return session->stream ? 0 : -err->code;
}

static bool turn_unless_abandoned(struct session *session)
{
	if (!session->is_abandoned)
		loop_turn(session->sources.loop);
	return !session->is_abandoned;
}

static void finish_stream(struct session *session)
{
	stream_finish(session->stream);
	while (stream_needs_sources(session->stream) && turn_unless_abandoned(session))
		;
	sources_destroy(&session->sources);
	while (!stream_is_done(session->stream) && turn_unless_abandoned(session))
		;
	session->saved = *stream_saved(session->stream);
}

static struct output *write_buffers(struct session *session, struct error *err)
{
	struct output_options options = metadata_output_options(&session->metadata);
	AUTO(slice_list_release) slice_list slices = { 0 };
	struct file_state file = { .is_main = true };

	if (metadata_buffers(&session->metadata, &file, &slices, err) < 0)
		return NULL;
	session->covered_from_ns = MAX(session->covered_from_ns, file.extent.from_ns);
	options.target = session->writes_to_series ? NULL : &session->target;
	options.series = &session->series;
	options.known_size = slice_list_size(&slices);

	struct output *output = output_new(session->sources.loop, &options, err);
	if (output) {
		output_submit_all(output, &slices);
		output_close(output);
	}
	return output;
}

static void finish_buffers(struct session *session)
{
	struct error err;
	struct output *output = write_buffers(session, &err);

	sources_destroy(&session->sources);
	if (!output) {
		session_fail(session, &err);
		return;
	}
	while (!output_status(output).is_done && turn_unless_abandoned(session))
		;
	if (!session->is_abandoned && output_failure(output))
		session_fail(session, output_failure(output));
	else if (!session->is_abandoned)
		saved_add(&session->saved, output);
	output_free(output);
}

static void finish_snapshots(struct session *session)
{
	struct snapshots *snapshots = &session->snapshots;
	struct timer grace = { 0 };
	struct error err;

	timer_after(&grace, session->sources.loop, CLIENT_GRACE_MS);
	while (snapshots->active &&
	       (timer_is_pending(&grace) || snapshots_have_own_work(snapshots)) &&
	       turn_unless_abandoned(session))
		;
	timer_cancel(&grace);
	if (snapshots->has_failed) {
		error_say(&err, EIO, "a snapshot could not be written");
		session_fail(session, &err);
	}
}

void session_finish_files(struct session *session)
{
	if (session->stream)
		finish_stream(session);
	else if (!session->has_timed_out)
		finish_buffers(session);
	sources_destroy(&session->sources);
	finish_snapshots(session);
}
