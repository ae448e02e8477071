/* What a session does when a trigger fires, or fails to. */
#include "base/clock.h"
#include "collector/session/state.h"

/* A storm of kernel events must not become a storm of files. */
#define KERNEL_TRIGGER_GAP_NS NS_PER_S

static void snapshot_into_series(struct session *session, enum flush_initiator initiator,
				 uint64_t delay_ms, struct completion *waiter)
{
	struct snapshot_request request = {
		.flags = { .initiator = initiator, .reason = FLUSH_TRACE_CLONE },
		.delay_ms = delay_ms,
		.waiter = waiter,
	};
	struct error err;

	if (session->phase != SESSION_RECORDING)
		error_say(&err, EAGAIN, "the recording is not running");
	else if (snapshots_take(&session->snapshots, &request, &err) == 0)
		return;
	notes_add(session->sources.notes, NOTE_SHORTFALL, "no snapshot was taken: %s", err.text);
	completion_finish(&waiter, &err, NULL);
}

void session_snapshot(struct session *session)
{
	snapshot_into_series(session, FLUSH_BY_COMMAND_LINE, 0, NULL);
}

static void on_fired(void *context, const struct trigger_request *request, uint32_t stop_delay_ms,
		     struct completion *waiter)
{
	struct session *session = context;
	enum trigger_mode mode = session->plan->trigger_mode;
	bool is_first = !session->has_fired;

	session->has_fired = true;
	metadata_add_trigger(&session->metadata, request, stop_delay_ms);
	if (session->sources.log)
		session->sources.log("trigger '%s' fired by %s", request->name,
				     request->producer_name);
	if (mode == TRIGGERS_SNAPSHOT) {
		snapshot_into_series(session, FLUSH_BY_SERVICE, stop_delay_ms, waiter);
		return;
	}
	timer_cancel(&session->trigger_timeout);
	if (is_first && mode == TRIGGERS_STOP)
		timer_after(&session->stop_delay, session->sources.loop, stop_delay_ms);
	if (is_first && mode == TRIGGERS_START && stop_delay_ms)
		session->duration_ms = stop_delay_ms;

	if (mode == TRIGGERS_STOP)
		completion_add(&session->end_waiters, waiter);
	else if (session->phase == SESSION_WAITING)
		completion_add(&session->start_waiters, waiter);
	else
		completion_finish(&waiter, NULL, NULL);
}

static void on_kernel_trigger(struct session *session, const struct trigger_request *request)
{
	uint64_t now = clock_boot_ns();

	if (session->phase != SESSION_RECORDING)
		return;
	if (session->last_kernel_trigger_ns &&
	    now - session->last_kernel_trigger_ns < KERNEL_TRIGGER_GAP_NS) {
		session->kernel_triggers_skipped++;
		return;
	}
	session->last_kernel_trigger_ns = now;
	metadata_add_trigger(&session->metadata, request, 0);
	snapshot_into_series(session, FLUSH_BY_SERVICE, 0, NULL);
}

static void on_source_trigger(struct source_host *host, const struct trigger_request *request)
{
	struct session *session = CONTAINER_OF(host, struct session, sources.host);

	if (request->from_kernel)
		on_kernel_trigger(session, request);
	else if (session->phase <= SESSION_RECORDING)
		triggers_request(&session->triggers, request, NULL);
}

static void on_stop_delay(void *context)
{
	session_stop(context, FLUSH_BY_SERVICE);
}

static void on_trigger_timeout(void *context)
{
	struct session *session = context;

	session->has_timed_out = true;
	session_stop(session, FLUSH_BY_SERVICE);
}

void session_setup_triggers(struct session *session)
{
	session->sources.host.trigger = on_source_trigger;
	session->stop_delay = (struct timer){ .fire = on_stop_delay, .context = session };
	session->trigger_timeout = (struct timer){ .fire = on_trigger_timeout, .context = session };
	session->triggers = (struct triggers){
		.config = session->plan->config->trigger_config,
		.loop = session->sources.loop,
		.notes = session->sources.notes,
		.fire = on_fired,
		.context = session,
	};
}
