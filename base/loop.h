/*
 * The event loop. Watches, timers and wakers are embedded in their owners, who set the callback and
 * its context, and cancel them before they go. Cancelling is safe from any callback, and for one
 * that is all zero. A timer or waker with no callback only ends the turn. Only waker_wake may be
 * called from another thread.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>

#include "base/error.h"

struct loop;

struct loop *loop_new(struct error *err);
void loop_free(struct loop *loop); /* NULL is fine */
/* Waits for something to do, and does it. */
void loop_turn(struct loop *loop);

struct watch {
	void (*ready)(void *context, uint32_t events);
	void *context;
	struct loop *loop; /* set while watching */
	int fd;
};

/* Starts watching `fd` for EPOLL* events, or changes them. The fd stays the caller's. */
int watch_start(struct watch *watch, struct loop *loop, int fd, uint32_t events, struct error *err);
void watch_cancel(struct watch *watch);

struct timer {
	void (*fire)(void *context);
	void *context;
	struct loop *loop; /* set while pending */
	uint64_t due_ns, period_ns;
	struct timer *next;
};

/* A delay of 0 runs on the next turn, after ready fds have had theirs. */
void timer_after(struct timer *timer, struct loop *loop, uint64_t delay_ms);
/* Fires at whole multiples of the period, so that periodic timers share their wake-ups. */
void timer_every(struct timer *timer, struct loop *loop, uint64_t period_ms);
void timer_cancel(struct timer *timer);

static inline bool timer_is_pending(const struct timer *timer)
{
	return timer->loop;
}

/* Lets another thread have `woken` run on the loop. Wakes that come together run it once. */
struct waker {
	void (*woken)(void *context);
	void *context;
	struct watch watch;
};

int waker_start(struct waker *waker, struct loop *loop, struct error *err);
void waker_wake(const struct waker *waker);
void waker_cancel(struct waker *waker);
