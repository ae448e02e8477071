#include "collector/session/trigger_actions.h"

#include "base/clock.h"

static void on_fired(void *context, const struct fired_trigger *fired, size_t count,
		     enum trigger_mode mode, struct completion *waiters)
{
	struct trigger_actions *actions = context;
	const struct session_env *env = actions->metadata->env;
	const struct fired_trigger *last = &fired[count - 1];
	uint64_t waited_ms = (clock_boot_ns() - last->time_ns) / NS_PER_MS;
	uint64_t delay_ms = last->stop_delay_ms - MIN(waited_ms, last->stop_delay_ms);

	for (size_t i = 0; i < count; i++) {
		metadata_add_trigger(actions->metadata, &fired[i]);
		if (env->log)
			env->log("trigger '%s' fired by %s", fired[i].name, fired[i].producer_name);
	}
	if (mode == TRIGGERS_SNAPSHOT) {
		actions->take_snapshot(actions->listener.context, last, delay_ms, waiters);
		return;
	}
	timer_cancel(&actions->timeout);
	if (!actions->has_fired && mode == TRIGGERS_STOP)
		timer_after(&actions->stop_delay, env->loop, delay_ms);
	if (!actions->has_fired && mode == TRIGGERS_START)
		actions->duration_ms = last->stop_delay_ms;
	actions->has_fired = true;

	if (mode == TRIGGERS_STOP)
		completion_add(&actions->end_waiters, waiters);
	else if (!actions->has_started)
		completion_add(&actions->start_waiters, waiters);
	else
		completion_finish(&waiters, NULL, NULL);
	tell_of_change(actions->listener);
}

static void on_stop_delay(void *context)
{
	struct trigger_actions *actions = context;

	actions->wants_stop = true;
	tell_of_change(actions->listener);
}

static void on_timeout(void *context)
{
	((struct trigger_actions *)context)->has_timed_out = true;
	on_stop_delay(context);
}

void trigger_actions_init(struct trigger_actions *actions, struct metadata *metadata,
			  take_snapshot_fn take_snapshot, struct change_listener listener)
{
	*actions = (struct trigger_actions){
		.metadata = metadata,
		.take_snapshot = take_snapshot,
		.listener = listener,
		.timeout = { .fire = on_timeout, .context = actions },
		.stop_delay = { .fire = on_stop_delay, .context = actions },
	};
	triggers_init(&actions->triggers, metadata->env, on_fired, actions);
}

void trigger_actions_arm(struct trigger_actions *actions)
{
	const struct session_env *env = actions->metadata->env;
	const TraceConfig__TriggerConfig *config = env->plan->config->trigger_config;

	if (env->plan->trigger_mode != TRIGGERS_NONE && config->trigger_timeout_ms)
		timer_after(&actions->timeout, env->loop, config->trigger_timeout_ms);
}

void trigger_actions_request(struct trigger_actions *actions, const struct trigger_request *request,
			     struct completion *waiter)
{
	triggers_request(&actions->triggers, request, waiter);
}

bool trigger_actions_delay_start(const struct trigger_actions *actions)
{
	return actions->metadata->env->plan->trigger_mode == TRIGGERS_START && !actions->has_fired;
}

void trigger_actions_started(struct trigger_actions *actions)
{
	actions->has_started = true;
	completion_finish(&actions->start_waiters, NULL, NULL);
}

void trigger_actions_stop(struct trigger_actions *actions)
{
	triggers_finish(&actions->triggers);
	timer_cancel(&actions->timeout);
	timer_cancel(&actions->stop_delay);
}

void trigger_actions_release(struct trigger_actions *actions, const struct error *failure,
			     const char *summary)
{
	completion_finish(&actions->start_waiters, failure, summary);
	completion_finish(&actions->end_waiters, failure, summary);
}
