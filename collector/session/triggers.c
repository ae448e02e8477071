#include "collector/session/triggers.h"

#include <sys/random.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/pattern.h"
#include "base/units.h"
#include "base/worker.h"
#include "collector/output/daily_quota.h"

/* So that a flood of requests past the limit does not become a flood of file reads. */
#define REFUSAL_STANDS_NS (60 * NS_PER_S)
/* A storm of kernel events must not become a storm of files. */
#define KERNEL_GAP_NS NS_PER_S
#define MOST_HELD 16

struct trigger_state {
	struct triggers *owner;
	const TraceConfig__TriggerConfig__Trigger *settings;
	enum trigger_mode mode;
	struct fired_trigger held[MOST_HELD]; /* the first ones, and the latest */
	size_t held_count;
	bool holds_kernel_event;
	struct completion *waiters;
	struct timer gap;

	struct worker *worker; /* while max_per_24_h, which all runs share, is being charged */
	uint64_t fired_in_this_run, refused_until_ns;
};

struct quota_job {
	char account[256];
	uint64_t limit;
	int result;
	struct error err;
};

static void decline(struct completion *waiters, const char *name, const char *reason)
{
	char text[512];

	snprintf(text, sizeof(text), "trigger '%.200s' did not fire: %s", name, reason);
	completion_finish(&waiters, NULL, text);
}

static void decline_held(struct trigger_state *state, const char *reason)
{
	state->held_count = 0;
	state->holds_kernel_event = false;
	decline(TAKE(state->waiters), state->held[0].name, reason);
}

static void fire_held(struct trigger_state *state)
{
	struct triggers *owner = state->owner;
	size_t count = state->held_count;

	if (state->holds_kernel_event)
		owner->next_kernel_ns = clock_boot_ns() + KERNEL_GAP_NS;
	state->held_count = 0;
	state->holds_kernel_event = false;
	state->fired_in_this_run++;
	owner->fire(owner->context, state->held, count, state->mode, TAKE(state->waiters));
}

static void judge_quota(struct trigger_state *state, int result, const struct error *err)
{
	struct notes *notes = state->owner->env->notes;

	worker_free(TAKE(state->worker));
	if (result < 0 && result != -EDQUOT)
		notes_add(notes, NOTE_WARNING, "max_per_24_h counts this run only: %s", err->text);
	if (result == 0 ||
	    (result != -EDQUOT && state->fired_in_this_run < state->settings->max_per_24_h)) {
		fire_held(state);
		return;
	}
	state->refused_until_ns = clock_boot_ns() + REFUSAL_STANDS_NS;
	notes_add(notes, NOTE_WARNING, "trigger '%s' has reached max_per_24_h",
		  state->settings->name);
	decline_held(state, "it has reached max_per_24_h");
}

static void charge_quota(void *context)
{
	struct quota_job *job = context;

	job->result = daily_quota_charge(job->account, 1, job->limit, NULL, &job->err);
}

static void on_quota_charged(void *context, void *done)
{
	AUTO_FREE struct quota_job *job = done;

	judge_quota(context, job->result, &job->err);
}

static void ask_quota(struct trigger_state *state)
{
	static const struct worker_type type = { "tracetap-quota", charge_quota, on_quota_charged,
						 free };
	AUTO_FREE struct quota_job *job = calloc(1, sizeof(*job));
	struct error err;

	error_no_memory(&err);
	state->worker = job ? worker_new(&type, state->owner->env->loop, state, &err) : NULL;
	if (!state->worker) {
		judge_quota(state, -err.code, &err);
		return;
	}
	snprintf(job->account, sizeof(job->account), "trigger %s", state->settings->name);
	job->limit = state->settings->max_per_24_h;
	worker_submit(state->worker, TAKE(job));
}

static void fire_when_allowed(void *context)
{
	struct trigger_state *state = context;
	uint64_t allowed_ns = state->holds_kernel_event ? state->owner->next_kernel_ns : 0;
	uint64_t now = clock_boot_ns();

	if (state->worker || timer_is_pending(&state->gap))
		return;
	if (now < allowed_ns)
		timer_after(&state->gap, state->owner->env->loop,
			    (allowed_ns - now) / NS_PER_MS + 1);
	else if (state->settings->max_per_24_h)
		ask_quota(state);
	else
		fire_held(state);
}

static void hold(struct trigger_state *state, const struct trigger_request *request)
{
	if (state->held_count == MOST_HELD) {
		state->held_count--;
		state->owner->unlisted++;
	}

	struct fired_trigger *fired = &state->held[state->held_count++];
	*fired = (struct fired_trigger){ .time_ns = clock_boot_ns(),
					 .uid = request->uid,
					 .stop_delay_ms = state->settings->stop_delay_ms };
	snprintf(fired->name, sizeof(fired->name), "%s", request->name);
	snprintf(fired->producer_name, sizeof(fired->producer_name), "%s",
		 request->producer_name ?: "tracetap");
	if (request->subject)
		fired->subject = *request->subject;
	state->holds_kernel_event |= request->from_kernel;
}

static bool is_skipped(double probability)
{
	uint32_t draw = (uint32_t)clock_boot_ns();

	return probability > 0 && getrandom(&draw, sizeof(draw), GRND_NONBLOCK) != 0 &&
	       draw < probability * 0x1p32;
}

static const TraceConfig__TriggerConfig__Trigger *find_settings(const struct triggers *triggers,
								const char *name)
{
	const TraceConfig__TriggerConfig *config = triggers->env->plan->config->trigger_config;

	for (size_t i = 0; config && i < config->n_triggers; i++)
		if (strcmp(config->triggers[i]->name, name) == 0)
			return config->triggers[i];
	return NULL;
}

/* A kernel trigger that the config does not name takes a snapshot, with no delay or limit. */
static struct trigger_state *state_for(struct triggers *triggers, const char *name)
{
	static const TraceConfig__TriggerConfig__Trigger defaults =
		TRACE_CONFIG__TRIGGER_CONFIG__TRIGGER__INIT;
	bool is_new;
	struct trigger_state *state = map_put(&triggers->by_name, name, strlen(name), &is_new);

	if (!state || !is_new)
		return state;
	state->owner = triggers;
	state->settings = find_settings(triggers, name) ?: &defaults;
	state->mode = state->settings == &defaults ? TRIGGERS_SNAPSHOT
						   : triggers->env->plan->trigger_mode;
	state->gap = (struct timer){ .fire = fire_when_allowed, .context = state };
	return state;
}

static const char *find_objection(const struct trigger_state *state,
				  const struct trigger_request *request)
{
	const char *producers = state->settings->producer_name_regex;
	struct error err;

	if (producers && *producers &&
	    pattern_matches(producers, request->producer_name ?: "tracetap", &err) <= 0)
		return "producer_name_regex does not match";
	if (is_skipped(state->settings->skip_probability))
		return "skip_probability left it out";
	return clock_boot_ns() < state->refused_until_ns ? "it has reached max_per_24_h" : NULL;
}

void triggers_init(struct triggers *triggers, const struct session_env *env, trigger_fire_fn fire,
		   void *context)
{
	*triggers = (struct triggers){ env, fire, context, MAP_OF(struct trigger_state) };
}

void triggers_request(struct triggers *triggers, const struct trigger_request *request,
		      struct completion *waiter)
{
	struct error err;

	if (!request->from_kernel && !find_settings(triggers, request->name)) {
		error_say(&err, ENOENT, "it has no trigger called '%s'", request->name);
		completion_finish(&waiter, &err, NULL);
		return;
	}

	struct trigger_state *state = state_for(triggers, request->name);
	const char *objection = state ? find_objection(state, request) : "out of memory";
	if (objection) {
		decline(waiter, request->name, objection);
		return;
	}
	hold(state, request);
	completion_add(&state->waiters, waiter);
	fire_when_allowed(state);
}

void triggers_finish(struct triggers *triggers)
{
	MAP_FOR_EACH(struct trigger_state, state, &triggers->by_name) {
		timer_cancel(&state->gap);
		worker_free(TAKE(state->worker));
		if (state->held_count && state->settings->max_per_24_h)
			decline_held(state, "the recording has ended");
		else if (state->held_count)
			fire_held(state);
	}
	map_clear(&triggers->by_name, NULL);
	if (triggers->unlisted)
		notes_add(triggers->env->notes, NOTE_REMARK,
			  "%s triggers came in bursts, and have no event of their own in the "
			  "snapshots "
			  "that hold them",
			  units_count(triggers->unlisted).text);
	triggers->unlisted = 0;
}
