#include "base/loop.h"

#include <unistd.h>

#include "tests/support/test.h"

#define TIMERS 40

struct ordered_timer {
	struct timer timer;
	uint64_t *last_due_ns;
	int *fired;
};

static void expect_in_order(void *context)
{
	struct ordered_timer *timer = context;

	ck_assert_uint_ge(timer->timer.due_ns, *timer->last_due_ns);
	*timer->last_due_ns = timer->timer.due_ns;
	++*timer->fired;
}

TEST_LOOP(timers_fire_in_order_unless_cancelled, 3)
{
	struct error err;
	struct loop *loop = loop_new(&err);
	struct ordered_timer timers[TIMERS];
	uint64_t seed = _i, last_due_ns = 0;
	int fired = 0;

	for (int i = 0; i < TIMERS; i++) {
		timers[i] = (struct ordered_timer){ { expect_in_order, &timers[i] },
						    &last_due_ns,
						    &fired };
		timer_after(&timers[i].timer, loop, 1000000);
		timer_after(&timers[i].timer, loop, test_random(&seed) % 20);
	}
	for (int i = 0; i < TIMERS; i += 2)
		timer_cancel(&timers[i].timer);
	for (int i = 0; i < TIMERS; i++)
		while (timer_is_pending(&timers[i].timer))
			loop_turn(loop);
	ck_assert_int_eq(fired, TIMERS / 2);
	loop_free(loop);
}

struct rivals {
	struct waker wakers[2];
	int calls;
};

static void cancel_both(void *context)
{
	struct rivals *rivals = context;

	rivals->calls++;
	waker_cancel(&rivals->wakers[0]);
	waker_cancel(&rivals->wakers[1]);
}

TEST(a_watch_cancelled_by_a_callback_of_the_same_turn_is_not_called)
{
	struct error err;
	struct loop *loop = loop_new(&err);
	struct rivals rivals = { 0 };

	for (int i = 0; i < 2; i++) {
		rivals.wakers[i] = (struct waker){ .woken = cancel_both, .context = &rivals };
		assert_ok(waker_start(&rivals.wakers[i], loop, &err), err);
		waker_wake(&rivals.wakers[i]);
	}
	loop_turn(loop);
	ck_assert_int_eq(rivals.calls, 1);
	loop_free(loop);
}
