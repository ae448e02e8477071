#include "collector/session/triggers.h"

#include <sys/random.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/pattern.h"
#include "base/thread.h"
#include "collector/output/daily_quota.h"

/* So that a flood of requests past the limit does not become a flood of file reads. */
#define REFUSAL_STANDS_NS (60 * NS_PER_S)

/* A trigger's max_per_24_h. The count is shared by all runs, so a thread goes and asks. */
struct quota {
	struct triggers *owner;
	const TraceConfig__TriggerConfig__Trigger *trigger;
	uint64_t fired_in_this_run;
	uint64_t refused_until_ns;

	bool is_asking;
	pthread_t thread;
	struct waker answered;
	int answer;
	struct error err;
	char producer_name[128];
	uint32_t uid;
	struct completion *waiter;
};

static void decline(struct completion *waiter, const char *name, const char *reason)
{
	char text[512];

	snprintf(text, sizeof(text), "trigger '%.200s' did not fire: %s", name, reason);
	completion_finish(&waiter, NULL, text);
}

static void *ask_ledger(void *context)
{
	struct quota *quota = context;
	char account[256];

	snprintf(account, sizeof(account), "trigger %s", quota->trigger->name);
	quota->answer =
		daily_quota_charge(account, 1, quota->trigger->max_per_24_h, NULL, &quota->err);
	waker_wake(&quota->answered);
	return NULL;
}

static void stop_asking(struct quota *quota)
{
	if (quota->is_asking)
		pthread_join(quota->thread, NULL);
	quota->is_asking = false;
	waker_cancel(&quota->answered);
}

static void on_answer(void *context)
{
	struct quota *quota = context;
	const TraceConfig__TriggerConfig__Trigger *trigger = quota->trigger;
	struct trigger_request request = { trigger->name, quota->producer_name, quota->uid, false };

	stop_asking(quota);
	if (quota->answer < 0 && quota->answer != -EDQUOT)
		notes_add(quota->owner->notes, NOTE_WARNING,
			  "max_per_24_h counts this run only: %s", quota->err.text);
	if (quota->answer == -EDQUOT ||
	    (quota->answer < 0 && quota->fired_in_this_run >= trigger->max_per_24_h)) {
		quota->refused_until_ns = clock_boot_ns() + REFUSAL_STANDS_NS;
		notes_add(quota->owner->notes, NOTE_WARNING,
			  "trigger '%s' has reached max_per_24_h", trigger->name);
		decline(TAKE(quota->waiter), trigger->name, "it has reached max_per_24_h");
		return;
	}
	quota->fired_in_this_run++;
	quota->owner->fire(quota->owner->context, &request, trigger->stop_delay_ms,
			   TAKE(quota->waiter));
}

static void ask_quota(struct triggers *triggers, size_t index,
		      const struct trigger_request *request, struct completion *waiter)
{
	struct quota *quota = &triggers->quotas[index];

	if (quota->is_asking || clock_boot_ns() < quota->refused_until_ns) {
		decline(waiter, request->name,
			quota->is_asking ? "it is firing already" : "it has reached max_per_24_h");
		return;
	}
	quota->owner = triggers;
	quota->trigger = triggers->config->triggers[index];
	quota->uid = request->uid;
	quota->waiter = waiter;
	quota->answered = (struct waker){ .woken = on_answer, .context = quota };
	snprintf(quota->producer_name, sizeof(quota->producer_name), "%s", request->producer_name);
	quota->is_asking =
		waker_start(&quota->answered, triggers->loop, &quota->err) == 0 &&
		thread_start(&quota->thread, "tracetap-quota", ask_ledger, quota, &quota->err) == 0;
	if (!quota->is_asking) {
		quota->answer = -quota->err.code;
		on_answer(quota);
	}
}

static bool is_skipped(double probability)
{
	uint32_t draw = (uint32_t)clock_boot_ns();

	return probability > 0 && getrandom(&draw, sizeof(draw), GRND_NONBLOCK) != 0 &&
	       draw < probability * 0x1p32;
}

void triggers_request(struct triggers *triggers, const struct trigger_request *request,
		      struct completion *waiter)
{
	size_t count = triggers->config ? triggers->config->n_triggers : 0;
	size_t index = 0;
	struct error err;

	while (index < count && strcmp(triggers->config->triggers[index]->name, request->name) != 0)
		index++;
	if (index == count) {
		error_say(&err, ENOENT, "it has no trigger called '%s'", request->name);
		completion_finish(&waiter, &err, NULL);
		return;
	}

	const TraceConfig__TriggerConfig__Trigger *trigger = triggers->config->triggers[index];
	const char *producers = trigger->producer_name_regex;
	if (trigger->max_per_24_h && !triggers->quotas)
		triggers->quotas = calloc(count, sizeof(struct quota));

	if (producers && *producers &&
	    pattern_matches(producers, request->producer_name, &err) <= 0)
		decline(waiter, trigger->name, "producer_name_regex does not match");
	else if (is_skipped(trigger->skip_probability))
		decline(waiter, trigger->name, "skip_probability left it out");
	else if (!trigger->max_per_24_h)
		triggers->fire(triggers->context, request, trigger->stop_delay_ms, waiter);
	else if (triggers->quotas)
		ask_quota(triggers, index, request, waiter);
	else
		decline(waiter, trigger->name, "out of memory");
}

void triggers_release(struct triggers *triggers)
{
	for (size_t i = 0; triggers->quotas && i < triggers->config->n_triggers; i++) {
		stop_asking(&triggers->quotas[i]);
		decline(triggers->quotas[i].waiter, triggers->config->triggers[i]->name,
			"the recording has ended");
	}
	free(TAKE(triggers->quotas));
}
