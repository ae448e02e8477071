/* What a session does by the clock: its start delay, its duration and its periodic work. */
#pragma once

#include "collector/session/metadata.h"

struct schedule {
	struct metadata *metadata;
	struct change_listener listener;
	struct watch deadline; /* a timerfd, for its clock may be the one that counts suspend */
	int deadline_fd;
	struct timer start_delay, flush_timer, clear_timer, clock_timer;
	bool is_over;
};

void schedule_init(struct schedule *schedule, struct metadata *metadata,
		   struct change_listener listener);
void schedule_delay_start(struct schedule *schedule);
bool schedule_delays_start(const struct schedule *schedule);
/* A duration of 0 never ends. */
int schedule_start(struct schedule *schedule, uint64_t duration_ms, struct error *err);
void schedule_cancel(struct schedule *schedule);
