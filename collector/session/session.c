#include "collector/session/session.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "collector/session/loss_report.h"
#include "collector/session/memory_guard.h"
#include "collector/session/schedule.h"
#include "collector/session/trigger_actions.h"

/* What the session is waiting for. Phases only ever advance. */
enum session_phase {
	PHASE_NEW,
	PHASE_PREPARING, /* the sources, the start delay and a START_TRACING trigger */
	PHASE_STARTING,	 /* the sources */
	PHASE_OPENING,	 /* a stream's file */
	PHASE_RECORDING, /* a stop */
	PHASE_FLUSHING,	 /* the last flush */
	PHASE_STOPPING,	 /* the sources */
	PHASE_NAMING,	 /* the files, until they have all their names */
	PHASE_WRITING,	 /* the files */
	PHASE_ENDED,
};

/* It calls its parts, which only say that they have changed, and it then looks at them all. */
struct session {
	struct session_env env;
	struct session_hooks hooks;
	struct sources sources;
	struct metadata metadata;
	struct files files;
	struct trigger_actions actions;
	struct schedule schedule;
	struct memory_guard memory;

	enum session_phase phase;
	struct timer advance_timer;
	bool wants_stop, is_abandoned;
	enum flush_initiator stop_initiator;
	struct error failure; /* the first; code 0 if none */
	struct completion *end_waiters;
};

static void on_change(void *context)
{
	struct session *session = context;

	if (session->phase != PHASE_NEW && session->phase != PHASE_ENDED)
		timer_after(&session->advance_timer, session->env.loop, 0);
}

void session_stop(struct session *session, enum flush_initiator initiator)
{
	if (!session->wants_stop)
		session->stop_initiator = initiator;
	session->wants_stop = true;
	on_change(session);
}

static void fail(void *context, const struct error *failure)
{
	struct session *session = context;

	if (!session->failure.code)
		session->failure = *failure;
	session_stop(session, FLUSH_BY_SERVICE);
}

void session_abandon(struct session *session)
{
	struct error err;

	error_say(&err, ECANCELED, "interrupted before the whole trace was written");
	fail(session, &err);
	session->is_abandoned = true;
}

static enum session_state state_of(const struct session *session)
{
	if (session->phase < PHASE_OPENING)
		return SESSION_WAITING;
	if (session->phase <= PHASE_RECORDING)
		return SESSION_RECORDING;
	return session->phase < PHASE_STOPPING || sources_are_busy(&session->sources)
		       ? SESSION_STOPPING
		       : SESSION_WRITING_OUT;
}

static bool must_wait_to_start(const struct session *session)
{
	return sources_are_busy(&session->sources) || schedule_delays_start(&session->schedule) ||
	       trigger_actions_delay_start(&session->actions);
}

static enum session_phase fail_to_start(struct session *session, const struct error *failure)
{
	fail(session, failure);
	return PHASE_ENDED;
}

static enum session_phase start_sources(struct session *session)
{
	struct error err;

	clock_log_sample(&session->metadata.clocks, true);
	/* The importer drops kernel events from before this time. */
	session->metadata.started_ns = clock_boot_ns();
	return sources_start(&session->sources, &err) < 0 ? fail_to_start(session, &err)
							  : PHASE_STARTING;
}

static enum session_phase go_live(struct session *session)
{
	const struct session_hooks *hooks = &session->hooks;
	uint64_t duration_ms = session->actions.duration_ms ?: session->env.plan->duration_ms;
	struct error err;

	session->metadata.all_started_ns = clock_boot_ns();
	if (schedule_start(&session->schedule, duration_ms, &err) < 0 ||
	    (hooks->live && hooks->live(hooks->context, &err) < 0) ||
	    files_open(&session->files, duration_ms, &err) < 0)
		return fail_to_start(session, &err);
	memory_guard_start(&session->memory);
	return PHASE_OPENING;
}

static enum session_phase announce(struct session *session)
{
	if (files_are_open(&session->files) && session->hooks.ready)
		session->hooks.ready(session->hooks.context);
	trigger_actions_started(&session->actions);
	return PHASE_RECORDING;
}

static enum session_phase flush_for_stop(struct session *session)
{
	memory_guard_cancel(&session->memory);
	schedule_cancel(&session->schedule);
	trigger_actions_stop(&session->actions);
	snapshots_hurry(&session->files.snapshots);
	session->metadata.disabled_ns = clock_boot_ns();
	sources_flush_for_stop(&session->sources, session->stop_initiator);
	return PHASE_FLUSHING;
}

static enum session_phase stop_sources(struct session *session)
{
	sources_stop(&session->sources);
	return PHASE_STOPPING;
}

static enum session_phase finish_files(struct session *session)
{
	loss_report_note(&session->env);
	files_finish(&session->files, !session->actions.has_timed_out);
	return PHASE_NAMING;
}

/* The kernel is put back while the file is written. */
static enum session_phase destroy_sources(struct session *session)
{
	loss_report_note(&session->env); /* a stream may only now have met its limit */
	sources_destroy(&session->sources);
	return PHASE_WRITING;
}

static enum session_phase next_phase(struct session *session)
{
	enum session_phase phase = session->phase;
	bool is_busy = sources_are_busy(&session->sources);

	if (session->memory.is_exhausted && phase == PHASE_RECORDING)
		files_spare_memory(&session->files);
	if (session->files.failure.code)
		fail(session, &session->files.failure);
	if (!session->wants_stop &&
	    (session->files.is_full || session->schedule.is_over || session->actions.wants_stop))
		session_stop(session, FLUSH_BY_SERVICE);

	switch (phase) {
	case PHASE_PREPARING:
		if (session->wants_stop)
			return PHASE_ENDED;
		return must_wait_to_start(session) ? phase : start_sources(session);
	case PHASE_STARTING:
		return is_busy ? phase : go_live(session);
	case PHASE_OPENING:
		return files_are_open(&session->files) || session->wants_stop ? announce(session)
									      : phase;
	case PHASE_RECORDING:
		return session->wants_stop ? flush_for_stop(session) : phase;
	case PHASE_FLUSHING:
		return is_busy ? phase : stop_sources(session);
	case PHASE_STOPPING:
		is_busy |= snapshots_are_transferring(&session->files.snapshots) &&
			   !session->is_abandoned;
		return is_busy ? phase : finish_files(session);
	case PHASE_NAMING:
		return files_need_sources(&session->files) && !session->is_abandoned
			       ? phase
			       : destroy_sources(session);
	case PHASE_WRITING:
		return files_are_done(&session->files) || session->is_abandoned ? PHASE_ENDED
										: phase;
	default:
		return phase;
	}
}

static void halt(struct session *session)
{
	session->phase = PHASE_ENDED;
	timer_cancel(&session->advance_timer);
	memory_guard_cancel(&session->memory);
	schedule_cancel(&session->schedule);
	trigger_actions_stop(&session->actions);
	sources_destroy(&session->sources);
}

static void advance(void *context)
{
	struct session *session = context;

	for (enum session_phase next; (next = next_phase(session)) != session->phase;)
		session->phase = next;
	timer_cancel(&session->advance_timer);
	if (session->phase != PHASE_ENDED)
		return;
	halt(session);
	session->hooks.ended(session->hooks.context,
			     session->failure.code ? &session->failure : NULL);
}

static bool describe_now(void *context, slice_list *slices)
{
	return metadata_of_now(&((struct session *)context)->metadata, slices);
}

static void on_source_trigger(void *context, const struct trigger_request *request)
{
	session_trigger(context, request, NULL);
}

static void on_snapshot_trigger(void *context, const struct fired_trigger *trigger,
				uint64_t delay_ms, struct completion *waiter)
{
	struct session *session = context;
	struct snapshot_request request = {
		.flags.initiator = FLUSH_BY_SERVICE,
		.delay_ms = delay_ms,
		.waiter = waiter,
	};

	if (!session->hooks.snapshot_wanted) {
		session_snapshot(session, &request);
		return;
	}
	session->hooks.snapshot_wanted(session->hooks.context, trigger, delay_ms);
	completion_finish(&waiter, NULL, NULL);
}

struct session *session_new(const struct session_options *options, struct loop *loop,
			    struct error *err)
{
	AUTO_FREE struct session *session = calloc(1, sizeof(*session));
	struct change_listener listener = { on_change, session };
	struct source_listener source_listener = { on_change, on_source_trigger, fail, describe_now,
						   session };

	if (!session) {
		error_no_memory(err);
		return NULL;
	}
	session->env = (struct session_env){
		.loop = loop,
		.writer = writer_new(options->plan->config->n_buffers, err),
		.notes = options->notes,
		.plan = options->plan,
		.say = options->say,
		.log = options->is_verbose ? options->say : NULL,
	};
	if (!session->env.writer)
		return NULL;
	session->advance_timer = (struct timer){ .fire = advance, .context = session };
	metadata_init(&session->metadata, &session->env, &session->sources);
	files_init(&session->files, &session->metadata, &options->files, listener);
	schedule_init(&session->schedule, &session->metadata, listener);
	trigger_actions_init(&session->actions, &session->metadata, on_snapshot_trigger, listener);
	if (sources_create(&session->sources, &session->env, &options->sources, source_listener,
			   err) == 0 &&
	    memory_guard_init(&session->memory, &session->env, listener, err) == 0)
		return TAKE(session);
	session_free(TAKE(session), err, NULL);
	return NULL;
}

uint64_t session_memory_limit(const struct session *session)
{
	return session->memory.limit;
}

void session_explain(struct session *session, FILE *out)
{
	sources_explain(&session->sources, out);
}

int session_start(struct session *session, const struct session_hooks *hooks, struct error *err)
{
	session->hooks = *hooks;
	session->files.snapshots.on_saved = hooks->snapshot_saved;
	session->files.snapshots.saved_context = hooks->context;
	if (files_prepare(&session->files, err) < 0 || sources_prepare(&session->sources, err) < 0)
		return -err->code;
	trigger_actions_arm(&session->actions);
	schedule_delay_start(&session->schedule);
	session->phase = PHASE_PREPARING;
	if (must_wait_to_start(session) && hooks->waiting)
		hooks->waiting(hooks->context);
	on_change(session);
	return 0;
}

void session_free(struct session *session, const struct error *failure, const char *summary)
{
	if (!session)
		return;
	halt(session);
	files_release(&session->files);
	trigger_actions_release(&session->actions, failure, summary);
	completion_finish(&session->end_waiters, failure, summary);
	metadata_release(&session->metadata);
	writer_free(session->env.writer);
	free(session);
}

void session_await_end(struct session *session, struct completion *waiter)
{
	completion_add(&session->end_waiters, waiter);
}

static int check_is_recording(const struct session *session, struct error *err)
{
	if (state_of(session) == SESSION_RECORDING)
		return 0;
	return error_say(err, EAGAIN, "it %s",
			 state_of(session) == SESSION_WAITING ? "has not started yet"
							      : "is stopping");
}

void session_flush(struct session *session, enum flush_initiator initiator,
		   struct completion *waiter)
{
	struct flush_flags flags = { .initiator = initiator, .reason = FLUSH_EXPLICIT };
	struct error err;

	if (check_is_recording(session, &err) < 0 ||
	    files_flush(&session->files, flags, waiter, &err) < 0)
		completion_finish(&waiter, &err, NULL);
}

void session_snapshot(struct session *session, const struct snapshot_request *request)
{
	struct completion *waiter = request->waiter;
	struct error err;

	if (check_is_recording(session, &err) == 0 &&
	    snapshots_take(&session->files.snapshots, request, &err) == 0)
		return;
	if (!waiter || request->flags.initiator == FLUSH_BY_SERVICE)
		notes_add(session->env.notes, NOTE_SHORTFALL, "no snapshot was taken: %s",
			  err.text);
	completion_finish(&waiter, &err, NULL);
}

void session_cancel_snapshot(struct session *session, const struct completion *waiter)
{
	snapshots_cancel(&session->files.snapshots, waiter);
}

void session_trigger(struct session *session, const struct trigger_request *request,
		     struct completion *waiter)
{
	bool may_come_early = state_of(session) == SESSION_WAITING && !request->from_kernel;
	struct error err;

	if (may_come_early || check_is_recording(session, &err) == 0)
		trigger_actions_request(&session->actions, request, waiter);
	else
		completion_finish(&waiter, &err, NULL);
}

struct session_progress session_progress(const struct session *session)
{
	struct writer *writer = session->env.writer;
	uint64_t began_ns = session->metadata.all_started_ns;
	uint64_t now = session->metadata.disabled_ns ?: clock_boot_ns();
	struct session_progress progress = {
		.state = state_of(session),
		.events = writer_totals(writer)->events,
		.events_lost = loss_report_total(writer),
		.may_have_lost_more = writer_totals(writer)->is_lower_bound,
		.bytes = files_streamed_bytes(&session->files),
	};

	if (began_ns) {
		progress.elapsed_ns = now - began_ns;
		progress.covered_ns =
			now - MIN(MAX(began_ns, files_covered_from(&session->files)), now);
	}
	for (size_t i = 0; i < writer_buffer_count(writer); i++)
		progress.bytes += writer_buffer(writer, i)->held;
	return progress;
}

void session_update_coverage(struct session *session)
{
	sources_update_horizon(&session->sources);
}

int session_write_stats(struct session *session, slice_list *slices, struct error *err)
{
	return metadata_stats(&session->metadata, slices, err);
}

const char *session_output_path(const struct session *session)
{
	return session->files.target.path;
}

const struct saved *session_saved(const struct session *session)
{
	return files_saved(&session->files);
}

const struct saved *session_saved_snapshots(const struct session *session)
{
	return &session->files.snapshots.saved;
}
