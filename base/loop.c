#include "base/loop.h"

#include <limits.h>
#include <sys/eventfd.h>

#include "base/cleanup.h"
#include "base/clock.h"

struct loop {
	int epoll_fd;
	struct timer *timers; /* soonest first */
	struct epoll_event ready[64];
	int ready_count;
};

struct loop *loop_new(struct error *err)
{
	AUTO_FREE struct loop *loop = calloc(1, sizeof(*loop));

	if (!loop) {
		error_no_memory(err);
		return NULL;
	}
	loop->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (loop->epoll_fd < 0) {
		error_set(err, errno, "create the event loop");
		return NULL;
	}
	return TAKE(loop);
}

void loop_free(struct loop *loop)
{
	if (!loop)
		return;
	close(loop->epoll_fd);
	free(loop);
}

int watch_start(struct watch *watch, struct loop *loop, int fd, uint32_t events, struct error *err)
{
	struct epoll_event event = { .events = events, .data.ptr = watch };

	if (epoll_ctl(loop->epoll_fd, watch->loop ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, fd, &event) < 0)
		return error_set(err, errno, "watch a file descriptor");
	watch->loop = loop;
	watch->fd = fd;
	return 0;
}

void watch_cancel(struct watch *watch)
{
	struct loop *loop = TAKE(watch->loop);

	if (!loop)
		return;
	epoll_ctl(loop->epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
	for (int i = 0; i < loop->ready_count; i++)
		if (loop->ready[i].data.ptr == watch)
			loop->ready[i].data.ptr = NULL;
}

void timer_cancel(struct timer *timer)
{
	struct loop *loop = TAKE(timer->loop);

	if (!loop)
		return;
	struct timer **link = &loop->timers;
	while (*link != timer)
		link = &(*link)->next;
	*link = timer->next;
}

static void timer_schedule(struct timer *timer, struct loop *loop, uint64_t due_ns)
{
	timer_cancel(timer);

	struct timer **link = &loop->timers;
	while (*link && (*link)->due_ns <= due_ns)
		link = &(*link)->next;
	timer->loop = loop;
	timer->due_ns = due_ns;
	timer->next = *link;
	*link = timer;
}

static void timer_schedule_next_period(struct timer *timer, struct loop *loop)
{
	uint64_t periods = clock_ns(CLOCK_MONOTONIC) / timer->period_ns;

	timer_schedule(timer, loop, (periods + 1) * timer->period_ns);
}

void timer_after(struct timer *timer, struct loop *loop, uint64_t delay_ms)
{
	timer->period_ns = 0;
	timer_schedule(timer, loop, clock_ns(CLOCK_MONOTONIC) + delay_ms * NS_PER_MS);
}

void timer_every(struct timer *timer, struct loop *loop, uint64_t period_ms)
{
	timer->period_ns = MAX(period_ms, 1) * NS_PER_MS;
	timer_schedule_next_period(timer, loop);
}

static int wait_limit_ms(const struct loop *loop)
{
	if (!loop->timers)
		return -1;
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	if (loop->timers->due_ns <= now)
		return 0;
	return MIN((loop->timers->due_ns - now + NS_PER_MS - 1) / NS_PER_MS, INT_MAX);
}

static void fire_due_timers(struct loop *loop)
{
	/* Strictly before `now`: a timer set from one of these callbacks waits for the next turn.
	 */
	uint64_t now = clock_ns(CLOCK_MONOTONIC);

	while (loop->timers && loop->timers->due_ns < now) {
		struct timer *timer = loop->timers;

		if (timer->period_ns)
			timer_schedule_next_period(timer, loop);
		else
			timer_cancel(timer);
		if (timer->fire)
			timer->fire(timer->context);
	}
}

void loop_turn(struct loop *loop)
{
	/* The only failure with valid arguments is EINTR, after SIGSTOP and SIGCONT. */
	loop->ready_count = epoll_wait(loop->epoll_fd, loop->ready, ARRAY_SIZE(loop->ready),
				       wait_limit_ms(loop));
	for (int i = 0; i < loop->ready_count; i++) {
		struct watch *watch = loop->ready[i].data.ptr;

		if (watch)
			watch->ready(watch->context, loop->ready[i].events);
	}
	loop->ready_count = 0;
	fire_due_timers(loop);
}

static void waker_ready(void *context, uint32_t events)
{
	struct waker *waker = context;
	eventfd_t count;

	(void)events;
	eventfd_read(waker->watch.fd, &count);
	if (waker->woken)
		waker->woken(waker->context);
}

int waker_start(struct waker *waker, struct loop *loop, struct error *err)
{
	AUTO_FD int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

	if (fd < 0)
		return error_set(err, errno, "create an eventfd");
	waker->watch = (struct watch){ .ready = waker_ready, .context = waker };
	if (watch_start(&waker->watch, loop, fd, EPOLLIN, err) < 0)
		return -err->code;
	fd_take(&fd);
	return 0;
}

void waker_wake(const struct waker *waker)
{
	eventfd_write(waker->watch.fd, 1);
}

void waker_cancel(struct waker *waker)
{
	if (!waker->watch.loop)
		return;
	watch_cancel(&waker->watch);
	close(waker->watch.fd);
}
