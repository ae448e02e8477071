#include "collector/session/schedule.h"

#include <sys/timerfd.h>

#include "base/cleanup.h"
#include "base/clock.h"

#define CLOCK_CHECK_PERIOD_MS 10000

static void on_deadline(void *context, uint32_t events)
{
	struct schedule *schedule = context;

	(void)events;
	watch_cancel(&schedule->deadline);
	schedule->is_over = true;
	tell_of_change(schedule->listener);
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

void schedule_init(struct schedule *schedule, struct metadata *metadata,
		   struct change_listener listener)
{
	*schedule = (struct schedule){
		.metadata = metadata,
		.listener = listener,
		.deadline = { .ready = on_deadline, .context = schedule },
		.deadline_fd = -1,
		.start_delay = { .fire = listener.changed, .context = listener.context },
		.flush_timer = { .fire = on_flush_period, .context = metadata->sources },
		.clear_timer = { .fire = on_clear_period, .context = metadata->sources },
		.clock_timer = { .fire = on_clock_period, .context = &metadata->clocks },
	};
}

void schedule_delay_start(struct schedule *schedule)
{
	const struct session_env *env = schedule->metadata->env;
	const TraceConfig__CmdTraceStartDelay *delay = env->plan->config->cmd_trace_start_delay;

	if (!delay)
		return;
	uint64_t spread =
		(uint64_t)(MAX(delay->max_delay_ms, delay->min_delay_ms) - delay->min_delay_ms);
	timer_after(&schedule->start_delay, env->loop,
		    delay->min_delay_ms + clock_ns(CLOCK_REALTIME) % (spread + 1));
}

bool schedule_delays_start(const struct schedule *schedule)
{
	return timer_is_pending(&schedule->start_delay);
}

int schedule_start(struct schedule *schedule, uint64_t duration_ms, struct error *err)
{
	const struct session_env *env = schedule->metadata->env;
	const TraceConfig *config = env->plan->config;
	const TraceConfig__IncrementalStateConfig *state = config->incremental_state_config;
	bool stream_flushes =
		env->plan->streams && config->flush_period_ms == env->plan->write_period_ms;
	clockid_t clock =
		config->prefer_suspend_clock_for_duration ? CLOCK_BOOTTIME : CLOCK_MONOTONIC;
	struct itimerspec deadline = { .it_value = { (time_t)(duration_ms / 1000),
						     (long)(duration_ms % 1000 * NS_PER_MS) } };

	if (config->flush_period_ms && !stream_flushes)
		timer_every(&schedule->flush_timer, env->loop, config->flush_period_ms);
	if (state && state->clear_period_ms)
		timer_every(&schedule->clear_timer, env->loop, state->clear_period_ms);
	timer_every(&schedule->clock_timer, env->loop,
		    schedule->metadata->switches.snapshot_interval_ms ?: CLOCK_CHECK_PERIOD_MS);
	schedule->deadline_fd = timerfd_create(clock, TFD_CLOEXEC);
	if (schedule->deadline_fd < 0)
		return error_set(err, errno, "create a timer");
	timerfd_settime(schedule->deadline_fd, 0, &deadline, NULL);
	return watch_start(&schedule->deadline, env->loop, schedule->deadline_fd, EPOLLIN, err);
}

void schedule_cancel(struct schedule *schedule)
{
	watch_cancel(&schedule->deadline);
	fd_cleanup(&schedule->deadline_fd);
	timer_cancel(&schedule->start_delay);
	timer_cancel(&schedule->flush_timer);
	timer_cancel(&schedule->clear_timer);
	timer_cancel(&schedule->clock_timer);
}
