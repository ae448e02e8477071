#include "collector/session/session.h"

#include <sys/timerfd.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/units.h"
#include "collector/session/loss_report.h"
#include "collector/session/state.h"

#define CLOCK_CHECK_PERIOD_MS 10000

void session_stop(struct session *session, enum flush_initiator initiator)
{
	if (!session->wants_stop)
		session->stop_initiator = initiator;
	session->wants_stop = true;
}

void session_fail(struct session *session, const struct error *failure)
{
	if (!session->failure.code)
		session->failure = *failure;
	session_stop(session, FLUSH_BY_SERVICE);
}

void session_abandon(struct session *session)
{
	struct error err;

	error_say(&err, ECANCELED, "interrupted before the whole trace was written");
	session_fail(session, &err);
	session->is_abandoned = true;
}

static void on_source_failed(struct source_host *host, const struct error *err)
{
	session_fail(CONTAINER_OF(host, struct session, sources.host), err);
}

static void setup_buffers(struct session *session)
{
	const TraceConfig *config = session->plan->config;
	struct writer *writer = session->sources.writer;
	uint64_t file_limit = session->options->rotate_size ?: config->max_file_size_bytes;
	uint64_t limit = MIN(file_limit ?: UINT64_MAX, session->plan->daily_budget ?: UINT64_MAX);

	for (size_t i = 0; i < config->n_buffers; i++) {
		struct buffer *buffer = writer_buffer(writer, i);
		enum buffer_policy policy = BUFFER_RING;

		if (session->plan->streams)
			policy = BUFFER_BACKLOG;
		else if (config->buffers[i]->fill_policy ==
			 TRACE_CONFIG__BUFFER_CONFIG__FILL_POLICY__DISCARD)
			policy = BUFFER_DISCARD;
		buffer_init(buffer, writer_pool(writer), policy, config->buffers[i]->size_kb * KIB);
		/* A file ends between two blocks, so a limit is met to within one. */
		if (session->plan->streams)
			buffer->block_target = MIN(buffer->block_target, MAX(limit / 32, 128));
	}
}

struct session *session_new(const struct session_options *options, struct error *err)
{
	struct session *session = calloc(1, sizeof(*session));

	if (!session) {
		error_no_memory(err);
		return NULL;
	}
	session->options = options;
	session->plan = options->plan;
	session->target = TARGET_INIT;
	session->deadline_fd = -1;
	session->duration_ms = options->plan->duration_ms;
	session->sources.host.failed = on_source_failed;
	session->sources.notes = options->notes;
	session->sources.plan = options->plan;
	session->sources.options = options->sources;
	session->sources.log = options->is_verbose ? options->say : NULL;
	session->snapshots =
		(struct snapshots){ .metadata = &session->metadata, .say = options->say };
	metadata_init(&session->metadata, &session->sources);

	session->sources.loop = loop_new(err);
	if (session->sources.loop)
		session->sources.writer = writer_new(options->plan->config->n_buffers, err);
	if (session->sources.writer) {
		setup_buffers(session);
		session_setup_triggers(session);
		if (sources_create(&session->sources, err) == 0)
			return session;
	}
	session_free(session, err, NULL);
	return NULL;
}

void session_explain(struct session *session, FILE *out)
{
	sources_explain(&session->sources, out);
}

static void await_sources(struct session *session)
{
	while (sources_are_busy(&session->sources))
		loop_turn(session->sources.loop);
}

static void begin_start_delay(struct session *session, struct timer *timer)
{
	const TraceConfig__CmdTraceStartDelay *delay = session->plan->config->cmd_trace_start_delay;

	if (!delay)
		return;
	uint64_t spread =
		(uint64_t)(MAX(delay->max_delay_ms, delay->min_delay_ms) - delay->min_delay_ms);
	timer_after(timer, session->sources.loop,
		    delay->min_delay_ms + clock_ns(CLOCK_REALTIME) % (spread + 1));
}

static bool must_wait_to_start(struct session *session, const struct timer *delay)
{
	bool awaits_trigger = session->plan->trigger_mode == TRIGGERS_START && !session->has_fired;

	return !session->wants_stop &&
	       (sources_are_busy(&session->sources) || timer_is_pending(delay) || awaits_trigger);
}

static int prepare(struct session *session, const struct session_hooks *hooks, struct error *err)
{
	const TraceConfig__TriggerConfig *triggers = session->plan->config->trigger_config;
	bool counts_suspend = session->plan->config->prefer_suspend_clock_for_duration;
	struct timer delay = { 0 };

	session->deadline_fd =
		timerfd_create(counts_suspend ? CLOCK_BOOTTIME : CLOCK_MONOTONIC, TFD_CLOEXEC);
	if (session->deadline_fd < 0)
		return error_set(err, errno, "create a timer");
	if (session_listen(session, err) < 0 || session_prepare_files(session, err) < 0 ||
	    sources_prepare(&session->sources, err) < 0)
		return -err->code;
	if (session->plan->trigger_mode != TRIGGERS_NONE && triggers->trigger_timeout_ms)
		timer_after(&session->trigger_timeout, session->sources.loop,
			    triggers->trigger_timeout_ms);
	begin_start_delay(session, &delay);
	if (must_wait_to_start(session, &delay))
		hooks->waiting(hooks->context);
	while (must_wait_to_start(session, &delay))
		loop_turn(session->sources.loop);
	timer_cancel(&delay);
	return 0;
}

static void on_deadline(void *context, uint32_t events)
{
	struct session *session = context;

	(void)events;
	watch_cancel(&session->deadline);
	session_stop(session, FLUSH_BY_SERVICE);
}

static void on_flush_period(void *context)
{
	struct flush_flags flags = { .initiator = FLUSH_BY_SERVICE, .reason = FLUSH_PERIODIC };

	sources_flush(context, flags, NULL);
}

static void on_clear_period(void *context)
{
	sources_clear_state(context);
}

static void on_clock_period(void *context)
{
	clock_log_sample(context, false);
}

static void start_periodic(struct session *session, struct timer *timer, uint64_t period_ms,
			   void (*fire)(void *context), void *context)
{
	*timer = (struct timer){ .fire = fire, .context = context };
	if (period_ms)
		timer_every(timer, session->sources.loop, period_ms);
}

static int start_timers(struct session *session, struct error *err)
{
	const TraceConfig *config = session->plan->config;
	const TraceConfig__IncrementalStateConfig *state = config->incremental_state_config;
	bool stream_flushes =
		session->plan->streams && config->flush_period_ms == session->plan->write_period_ms;
	struct itimerspec deadline = { .it_value = { session->duration_ms / 1000,
						     session->duration_ms % 1000 * NS_PER_MS } };

	start_periodic(session, &session->flush_timer, stream_flushes ? 0 : config->flush_period_ms,
		       on_flush_period, &session->sources);
	start_periodic(session, &session->clear_timer, state ? state->clear_period_ms : 0,
		       on_clear_period, &session->sources);
	start_periodic(session, &session->clock_timer,
		       session->metadata.switches.snapshot_interval_ms ?: CLOCK_CHECK_PERIOD_MS,
		       on_clock_period, &session->metadata.clocks);
	session->deadline = (struct watch){ .ready = on_deadline, .context = session };
	timerfd_settime(session->deadline_fd, 0, &deadline, NULL);
	return watch_start(&session->deadline, session->sources.loop, session->deadline_fd, EPOLLIN,
			   err);
}

static void cancel_timers(struct session *session)
{
	watch_cancel(&session->deadline);
	timer_cancel(&session->flush_timer);
	timer_cancel(&session->clear_timer);
	timer_cancel(&session->clock_timer);
	timer_cancel(&session->trigger_timeout);
	timer_cancel(&session->stop_delay);
}

static int start(struct session *session, const struct session_hooks *hooks, struct error *err)
{
	clock_log_sample(&session->metadata.clocks, true);
	/* The importer drops kernel events from before this time. */
	session->metadata.started_ns = clock_boot_ns();
	if (sources_start(&session->sources, err) < 0)
		return -err->code;
	await_sources(session);
	session->metadata.all_started_ns = session->covered_from_ns = clock_boot_ns();
	if (start_timers(session, err) < 0 || hooks->live(hooks->context, err) < 0 ||
	    session_open_stream(session, err) < 0)
		return -err->code;
	session->phase = SESSION_RECORDING;
	while (session->stream && !stream_is_open(session->stream) && !session->wants_stop)
		loop_turn(session->sources.loop);
	if (!session->stream || stream_is_open(session->stream))
		hooks->ready(hooks->context);
	completion_finish(&session->start_waiters, NULL, NULL);
	return 0;
}

static void stop(struct session *session)
{
	session->phase = SESSION_STOPPING;
	cancel_timers(session);
	snapshots_hurry(&session->snapshots);
	session->metadata.disabled_ns = clock_boot_ns();
	sources_flush_for_stop(&session->sources, session->stop_initiator);
	await_sources(session);
	sources_stop(&session->sources);
	await_sources(session);
	loss_report_note_buffers(&session->sources);
	if (session->kernel_triggers_skipped)
		notes_add(session->sources.notes, NOTE_REMARK,
			  "%s --trigger-on events came too soon after another for a snapshot of "
			  "their own",
			  units_count(session->kernel_triggers_skipped).text);
	session->phase = SESSION_WRITING_OUT;
	session_finish_files(session);
}

int session_run(struct session *session, const struct session_hooks *hooks, struct error *err)
{
	if (prepare(session, hooks, err) < 0)
		return -err->code;
	if (!session->wants_stop) {
		if (start(session, hooks, err) < 0)
			return -err->code;
		while (!session->wants_stop)
			loop_turn(session->sources.loop);
		stop(session);
	}
	*err = session->failure;
	return -err->code;
}

void session_free(struct session *session, const struct error *failure, const char *summary)
{
	if (!session)
		return;
	cancel_timers(session);
	sources_destroy(&session->sources);
	triggers_release(&session->triggers);
	snapshots_abandon(&session->snapshots);
	stream_free(session->stream);
	target_close(&session->target, false);
	/* The name is free by the time anyone hears of the end. */
	if (session->control)
		control_server_withdraw(session->control);
	completion_finish(&session->start_waiters, failure, summary);
	completion_finish(&session->end_waiters, failure, summary);
	control_server_free(session->control);
	fd_cleanup(&session->deadline_fd);
	metadata_release(&session->metadata);
	writer_free(session->sources.writer);
	loop_free(session->sources.loop);
	free(session);
}

struct loop *session_loop(struct session *session)
{
	return session->sources.loop;
}

struct session_progress session_progress(const struct session *session)
{
	struct writer *writer = session->sources.writer;
	uint64_t now = session->metadata.disabled_ns ?: clock_boot_ns();
	struct session_progress progress = {
		.is_recording = session->phase == SESSION_RECORDING,
		.is_writing_out = session->phase == SESSION_WRITING_OUT,
		.events = writer_totals(writer)->events,
		.events_lost = loss_report_events_lost(writer),
		.bytes = session->stream ? stream_bytes(session->stream) : 0,
	};

	if (session->metadata.all_started_ns) {
		progress.elapsed_ns = now - session->metadata.all_started_ns;
		progress.covered_ns = now - MIN(session->covered_from_ns, now);
	}
	for (size_t i = 0; i < writer_buffer_count(writer); i++)
		progress.bytes += writer_buffer(writer, i)->held;
	return progress;
}

const struct saved *session_saved(const struct session *session)
{
	return &session->saved;
}

const struct saved *session_saved_snapshots(const struct session *session)
{
	return &session->snapshots.saved;
}
