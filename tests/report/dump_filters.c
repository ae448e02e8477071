/* Choosing what dump prints, and the context that it gives each event. */
#include "tests/report/fixture.h"

#define NAMED(time, tid, name, fields) \
	EVENT(time, tid, "generic { event_name: '" name "' " fields " }")

static const char *column(const char *options, int number)
{
	return shell_ok("tracetap dump %s t.pftrace | awk '{ printf \"%%s \", $%d }'", options,
			number);
}

static void write_two_threads(void)
{
	write_trace(ON_CPU(0, SWITCH(100, 0, 0, 7), WAKE(200, 7, 8), MARKER(300, 7, "I|7|tick"),
			   SWITCH(400, 7, 1, 9), MARKER(500, 9, "I|9|tock")));
}

TEST(events_are_chosen_by_name_group_and_pattern)
{
	write_two_threads();
	ck_assert_str_eq(column("--event sched_waking", 6), "sched_waking ");
	ck_assert_str_eq(column("--event 'sched/*'", 6), "sched_switch sched_waking sched_switch ");
	ck_assert_str_eq(column("--event sched:sched_waking --event 'p*'", 6),
			 "sched_waking print print ");
	ck_assert_str_eq(column("--event print,sched_waking --tid 9", 6), "print ");
}

TEST(a_thread_has_its_switches_and_wakings)
{
	write_two_threads();
	ck_assert_str_eq(column("--tid 8", 6), "sched_waking ");
	ck_assert_str_eq(column("--comm t9", 6), "sched_switch print ");
	ck_assert_str_eq(column("--comm 't[9]' --tid 8", 6), "sched_waking sched_switch print ");
}

TEST(what_matches_nothing_is_named)
{
	write_two_threads();

	struct outcome dump =
		shell("tracetap dump --event sched_wakng --comm nobody --tid 5 t.pftrace");
	ck_assert_str_eq(dump.out, "");
	ck_assert_str_eq(dump.err, "tracetap: warning: --event sched_wakng matches no event; did "
				   "you mean sched_waking?\n"
				   "tracetap: warning: --comm nobody matches no thread\n"
				   "tracetap: warning: --tid matches no thread\n");
}

TEST(a_filter_hides_no_loss)
{
	write_trace(ON_CPU(0, "lost_events: true ", WAKE(200, 7, 8), MARKER(300, 7, "I|7|tick")));
	ck_assert_str_eq(column("--event print", 6), "lost_events print ");
}

static const char *contexts(void)
{
	return shell_ok("tracetap dump --json t.pftrace | sed 's/.*\"context\"://' | tr -d '\"}' | "
			"tr '\\n' ' '");
}

TEST(a_waking_has_the_context_of_its_flags)
{
	write_trace(ON_CPU(0, "compact_sched { intern_table: 'a' waking_timestamp: [1, 1, 1, 1, 1] "
			      "waking_pid: [8, 8, 8, 8, 8] waking_target_cpu: [0, 0, 0, 0, 0] "
			      "waking_prio: [0, 0, 0, 0, 0] waking_comm_index: [0, 0, 0, 0, 0] "
			      "waking_common_flags: [1, 129, 17, 25, 72] }"));
	ck_assert_str_eq(contexts(), "task task softirq hardirq nmi ");
	ck_assert_str_eq(column("", 11), "  [softirq] [hardirq] [nmi] ");
}

TEST(other_events_have_the_context_of_the_handler_around_them)
{
	write_trace(ON_CPU(0, NAMED(1, 7, "softirq_entry", ""), WAKE(2, 7, 8),
			   NAMED(3, 7, "irq_handler_entry", ""), WAKE(4, 7, 8),
			   NAMED(5, 7, "irq_handler_exit", ""), WAKE(6, 7, 8),
			   NAMED(7, 7, "softirq_exit", ""), WAKE(8, 7, 8),
			   NAMED(9, 7, "local_timer_entry", ""), WAKE(10, 7, 8)));
	ck_assert_str_eq(
		contexts(),
		"softirq softirq hardirq hardirq hardirq softirq softirq null hardirq null ");
}

TEST(devices_are_spelled_in_block_events_alone)
{
	write_trace(ON_CPU(0,
			   NAMED(1, 7, "block_rq_remap",
				 "field { name: 'dev' uint_value: 2049 } field { name: 'old_dev' "
				 "uint_value: 65024 }"),
			   NAMED(2, 7, "sensor", "field { name: 'dev' uint_value: 2049 }")));
	ck_assert_str_eq(column("", 7), "dev=8:1 dev=2049 ");
	ck_assert_str_eq(column("", 8), "old_dev=254:0  ");
}
