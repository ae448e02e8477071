/* The ids of tasks in containers. */
#include "base/clock.h"
#include "procstats/tasks.h"
#include "tests/procstats/fake.h"
#include "tests/support/shell.h"
#include "tests/support/test.h"

#define PID 20
#define THREADS 8

static struct fake fake;

static void set_up(void)
{
	fake_init(&fake, MIB);
	fake_process(1, 0, "init", "/sbin/init", "");
	fake_process(PID, 1, "boxed", "boxed", "NSpid:\t20\t1\n");
}

static void finish_without_orphans(void)
{
	rig_finish(&fake.rig);
	ck_assert_int_eq(trace_query_number("trace.pftrace",
					    "select sum(value) from stats where name = "
					    "'namespaced_thread_missing_process'"),
			 0);
}

TEST(a_thread_in_a_container_follows_its_process)
{
	set_up();
	fake_thread(21, 20, "boxed", "NSpid:\t21\t2\n");
	fake_start(&fake);
	fake_mention(&fake, 21);
	assert_contains(fake_entries(&fake), "T 21 in 20 ns2\n");
	fake_wrap_ring(&fake);
	fake_mention(&fake, 21);
	assert_contains(fake_entries(&fake), "T 21 in 20 ns2\n");
	finish_without_orphans();
}

/* Readers sort entries by time, and then by their place in the file. */
struct position {
	uint64_t time_ns;
	size_t packet;
};

static bool is_before(struct position a, struct position b)
{
	return a.time_ns != b.time_ns ? a.time_ns < b.time_ns : a.packet < b.packet;
}

/* Perfetto forgets the threads of a process at each entry with its nspid. */
static struct position last_forgetting(const struct trace_file *trace)
{
	struct position last = { 0 };
	size_t count = 0;

	for (size_t at = 0; at < trace->packets.count; at++) {
		const ProcessTree *tree = trace->packets.items[at]->process_tree;
		struct position here = { trace->packets.items[at]->timestamp, at };

		for (size_t i = 0; tree && i < tree->n_processes; i++)
			if (tree->processes[i]->n_nspid && (!count++ || is_before(last, here)))
				last = here;
	}
	ck_assert_uint_gt(count, 0);
	return last;
}

/* The time from which readers can map the thread's id for good. */
static uint64_t mapped_from_ns(const struct trace_file *trace, int32_t tid)
{
	struct position forgetting = last_forgetting(trace);
	uint64_t from_ns = UINT64_MAX;

	for (size_t at = 0; at < trace->packets.count; at++) {
		const ProcessTree *tree = trace->packets.items[at]->process_tree;
		struct position here = { trace->packets.items[at]->timestamp, at };

		for (size_t i = 0; tree && i < tree->n_threads; i++)
			if (tree->threads[i]->tid == tid && tree->threads[i]->n_nstid &&
			    !is_before(here, forgetting))
				from_ns = MIN(from_ns, here.time_ns);
	}
	return from_ns;
}

TEST_LOOP(a_containers_threads_stay_mapped_from_their_start, 24)
{
	uint64_t seed = (uint64_t)_i + 1;
	uint64_t start_ns[THREADS];

	set_up();
	fake_start(&fake);
	uint64_t born_ns =
		_i % 2 ? fake_change(&fake, TASK_NEW_PROCESS, PID, 1, "boxed") : clock_boot_ns();

	for (int32_t i = 0; i < THREADS; i++) {
		int32_t tid = PID + 1 + i;

		fake_thread(tid, PID, "boxed", test_format("NSpid:\t%d\t%d\n", tid, 2 + i));
		start_ns[i] = born_ns;
		if (test_random(&seed) % 2)
			start_ns[i] = fake_change(&fake, TASK_NEW_THREAD, tid, PID, "boxed");
		fake_mention(&fake, tid);
		if (test_random(&seed) % 3 == 0)
			fake_change(&fake, TASK_RENAMED, PID, PID, test_format("title %d", i));
		if (test_random(&seed) % 2)
			rig_flush(&fake.rig, FLUSH_EXPLICIT);
		if (_i % 3 == 0 && i == THREADS / 2)
			fake_wrap_ring(&fake);
	}
	for (int32_t i = 0; i < THREADS; i++)
		fake_mention(&fake, PID + 1 + i);
	rig_flush(&fake.rig, FLUSH_EXPLICIT);

	const struct trace_file *trace = rig_trace(&fake.rig, "trace.pftrace");
	for (int32_t i = 0; i < THREADS; i++)
		ck_assert_uint_le(mapped_from_ns(trace, PID + 1 + i), start_ns[i] + AFTER_EVENT_NS);
	finish_without_orphans();
}
