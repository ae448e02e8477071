#include "kernel/tracefs/instance.h"

#include <sys/stat.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "kernel/tracefs/ring_stats.h"
#include "tests/ftrace/fake_tracefs.h"
#include "tests/support/test.h"

static void borrow_and_change(struct held_instance *instance)
{
	struct error err;

	assert_ok(instance_borrow(instance, "", &err), err);
	assert_ok(instance_require(instance, "trace_clock", "boot", &err), err);
	assert_ok(instance_require(instance, "buffer_size_kb", "4096", &err), err);
	assert_ok(instance_require(instance, "buffer_size_kb", "8192", &err), err);
}

static void borrow_and_die(void)
{
	struct held_instance instance;

	if (fork() == 0) {
		borrow_and_change(&instance);
		_exit(0);
	}
	wait(NULL);
	ck_assert_str_eq(fake_tracefs_get("trace_clock"), "boot");
}

static void assert_put_back(void)
{
	ck_assert_str_eq(fake_tracefs_get("trace_clock"), "local");
	ck_assert_str_eq(fake_tracefs_get("buffer_size_kb"), "1408");
}

TEST(a_borrowed_buffer_gets_its_first_values_back)
{
	struct held_instance instance;

	fake_tracefs();
	borrow_and_change(&instance);
	instance_release(&instance);
	assert_put_back();

	fake_tracefs_put("trace_clock", "[mono]\n");
	instance_clear_leftovers();
	ck_assert_str_eq(fake_tracefs_get("trace_clock"), "[mono]\n");
}

TEST(borrowing_needs_no_runtime_directory)
{
	struct held_instance instance;

	fake_tracefs();
	setenv("TRACETAP_RUNTIME_DIR", "tracing/tracing_on/run", 1);
	borrow_and_change(&instance);
	instance_release(&instance);
	assert_put_back();
}

TEST(a_live_borrower_is_left_alone)
{
	struct held_instance first;
	struct held_instance second;
	struct error err;

	fake_tracefs();
	borrow_and_change(&first);
	instance_clear_leftovers();
	ck_assert_int_eq(instance_borrow(&second, "", &err), -EBUSY);
	instance_release(&second);
	ck_assert_str_eq(fake_tracefs_get("trace_clock"), "boot");
	instance_release(&first);
}

TEST(the_next_run_puts_back_what_a_dead_one_borrowed)
{
	fake_tracefs();
	borrow_and_die();
	instance_clear_leftovers();
	assert_put_back();
}

TEST(a_buffer_that_someone_has_taken_over_since_is_not_reset)
{
	fake_tracefs();
	borrow_and_die();
	fake_tracefs_put("set_event", "sched:sched_switch\n");
	instance_clear_leftovers();
	ck_assert_str_eq(fake_tracefs_get("trace_clock"), "boot");
}

TEST(a_dead_runs_trigger_on_markers_is_not_taken_for_another_tracer)
{
	fake_tracefs();
	borrow_and_die();
	fake_tracefs_put("set_event", "ftrace:print\n");
	instance_clear_leftovers();
	assert_put_back();
}

TEST(a_buffer_is_in_use_while_it_traces_or_holds_a_stopped_trace)
{
	struct tracefs_instance *top = fake_tracefs();

	fake_tracefs_put("per_cpu/cpu1/stats", "entries: 3\n");
	ck_assert(!instance_is_in_use(top));
	fake_tracefs_put("tracing_on", "0\n");
	ck_assert(instance_is_in_use(top));
	fake_tracefs_put("per_cpu/cpu1/stats", "entries: 0\n");
	ck_assert(!instance_is_in_use(top));
	fake_tracefs_put("current_tracer", "function\n");
	ck_assert(instance_is_in_use(top));
}

TEST_LOOP(a_value_is_read_as_it_must_be_written, 6)
{
	static const char *const cases[][3] = {
		{ "set_ftrace_filter", "#### all functions enabled ####\n", "" },
		{ "set_ftrace_pid", "no pid\n", "" },
		{ "set_event_pid", "12\n13\n", "12 13" },
		{ "events/a/b/filter", "none\n", "0" },
		{ "events/a/b/enable", "0*\n", "0" },
		{ "trace_clock", "local [global] boot\n", "global" },
	};
	struct tracefs_instance *top = fake_tracefs();

	fake_tracefs_put(cases[_i][0], cases[_i][1]);
	ck_assert(tracefs_is(top, cases[_i][0], cases[_i][2]));
}

TEST(every_kind_of_loss_counts)
{
	struct tracefs_instance *top = fake_tracefs();
	struct ring_stats stats;

	fake_tracefs_put("per_cpu/cpu1/stats",
			 "entries: 1\noverrun: 5000000000\ncommit overrun: 20\nbytes: 4\n"
			 "oldest event ts:     7.000005\nnow ts:  8.250000\ndropped events: 3\n");
	ck_assert(ring_stats_read(top, 1, &stats));
	ck_assert_uint_eq(ring_stats_lost(&stats), 5000000023);
	ck_assert_uint_eq(stats.oldest_event_ns, 7000005000);
	ck_assert(!ring_stats_read(top, 2, &stats));
}
