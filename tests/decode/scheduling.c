#include "tests/decode/fixture.h"

#define ID_STACK ID_FIRST_FREE
#define CODE UINT64_C(0xffffffff81000000)

static const struct task idle = { "idle", 0, 120 };
static const struct task one = { "one", 11, 120 };
static const struct task two = { "two", 22, 120 };

/* Enough for the fast path to take over. */
static uint64_t add_turns(struct fixture *f, uint64_t time)
{
	pages_add_switch(&f->pages, time++, &idle, 0, &one);
	pages_add_switch(&f->pages, time++, &one, 0, &two);
	pages_add_switch(&f->pages, time++, &two, 0, &idle);
	pages_add_switch(&f->pages, time++, &idle, 0, &one);
	return time;
}

TEST(a_switch_after_a_missing_one_says_who_ran)
{
	struct fixture f;

	fixture_init(&f, KERNEL_64);
	fixture_add_busy_events(&f);
	add_turns(&f, 1);
	pages_add_waking(&f.pages, 5, two.pid, &one, 0);
	pages_add_switch(&f.pages, 6, &two, 1, &idle);
	pages_add_switch(&f.pages, 7, &idle, 0, &one);

	const char *events = fixture_events(&f);
	assert_contains(events, "5 22 sched_waking comm=one pid=11 prio=120 target_cpu=0\n"
				"6 22 sched_switch prev_comm=two prev_pid=22 prev_prio=120 "
				"prev_state=1 next_comm=idle next_pid=0 next_prio=120\n");
	assert_contains(events, "7 - switch state=0 to one 11 120\n");
	ck_assert_uint_eq(f.cpu.events_written, 7);
	ck_assert_uint_eq(decoder_stats(f.decoder)->switch_gaps, 1);
	fixture_finish(&f);
	fixture_assert_decodes_strictly();
	ck_assert_str_eq(trace_query(FIXTURE_TRACE, "select value from stats where name = "
						    "'mismatched_sched_switch_tids'"),
			 "1\n");
}

TEST(a_gap_after_lost_events_is_not_counted_again)
{
	struct fixture f;

	fixture_init(&f, KERNEL_64);
	fixture_add_busy_events(&f);
	add_turns(&f, 1);
	pages_turn(&f.pages, 10);
	pages_add_switch(&f.pages, 10, &two, 1, &idle);
	pages_mark_loss(&f.pages);
	assert_contains(fixture_events(&f), "lost\n10 22 sched_switch prev_comm=two");
	ck_assert_uint_eq(decoder_stats(f.decoder)->switch_gaps, 0);
	fixture_finish(&f);
}

static void init_with_stacks(struct fixture *f)
{
	test_write_file("kallsyms", "ffffffff81000000 t trace_event_raw_event_sched_switch\n"
				    "ffffffff81000100 t read_page\n"
				    "ffffffff81000200 t vfs_read\n"
				    "ffffffff81000300 t try_to_wake_up\n"
				    "ffffffff81000400 T __sched_text_start\n"
				    "ffffffff81000400 t __schedule\n"
				    "ffffffff81000500 t schedule\n"
				    "ffffffff81000600 t io_schedule\n"
				    "ffffffff81000700 t bit_wait\n"
				    "ffffffff81000800 T __sched_text_end\n");
	fixture_init(f, KERNEL_64);
	f->options.symbolize = f->options.blocked_stacks = true;
	fixture_add_busy_events(f);
	fixture_add(f, "ftrace/kernel_stack", ID_STACK,
		    "int size:-4;int pad:4;unsigned long caller[8]:64;", NULL);
}

/* Each digit is a function of the list above, by its address. */
static void add_stack(struct fixture *f, uint64_t time, int32_t tid, const char *frames)
{
	struct record record;

	record_begin(&record, ID_STACK, tid);
	record_add_number(&record, strlen(frames), 8);
	for (; *frames; frames++)
		record_add_number(&record, CODE + (uint64_t)(*frames - '0') * 0x100 + 0x100, 8);
	pages_add(&f->pages, time, &record);
}

TEST(a_blocked_thread_gets_its_reason_in_every_bundle)
{
	struct fixture f;

	init_with_stacks(&f);
	for (uint64_t time = 10; time <= 20; time += 10) {
		add_turns(&f, time);
		pages_add_switch(&f.pages, time + 5, &one, 2, &idle);
		add_stack(&f, time + 6, one.pid, "0456712");
		fixture_decode(&f);
	}
	const char *events = fixture_events(&f);
	assert_contains(events, "16 11 sched_blocked_reason pid=11 caller=1 io_wait=1\n");
	assert_contains(strstr(events, "26 11 sched_blocked_reason pid=11 caller=1 io_wait=1\n"),
			"symbol 1 read_page\n"
			"symbol 4294967297 schedule;io_schedule;bit_wait;read_page;vfs_read\n");
	assert_lacks(events, "kernel_stack");
	fixture_finish(&f);
	fixture_assert_decodes_strictly();
	ck_assert_str_eq(trace_query(FIXTURE_TRACE, "select ts, io_wait, blocked_function from "
						    "thread_state where state = 'D'"),
			 "15,1,\"read_page\"\n25,1,\"read_page\"\n");
}

TEST(a_stack_belongs_only_to_the_event_just_before)
{
	struct fixture f;

	init_with_stacks(&f);
	add_turns(&f, 1);
	add_stack(&f, 5, idle.pid, "12");
	pages_add_waking(&f.pages, 6, one.pid, &two, 0);
	add_stack(&f, 7, one.pid, "032");
	add_stack(&f, 8, one.pid, "032");

	const char *events = fixture_events(&f);
	assert_contains(events, "5 0 kernel_stack ");
	assert_contains(events, "7 11 sched_waking_stack stack=");
	assert_contains(events, "8 11 kernel_stack ");
	assert_contains(events, " try_to_wake_up;vfs_read\n");
	fixture_finish(&f);
	fixture_assert_decodes_strictly();
	trace_assert_imports_cleanly(FIXTURE_TRACE);
}

static unsigned format_requests;

static void add_late_events(void *context, struct decoder *decoder, unsigned id)
{
	struct fixture *f = context;

	ck_assert_ptr_eq(decoder, f->decoder);
	format_requests++;
	if (id == ID_SWITCH)
		fixture_add_busy_events(f);
}

TEST(formats_are_asked_for_once_when_their_records_come)
{
	struct fixture f;

	fixture_init(&f, KERNEL_64);
	f.options.find_format = add_late_events;
	f.options.context = &f;
	add_stack(&f, 1, 7, "1");
	add_stack(&f, 1, 7, "1");
	add_turns(&f, 2);
	assert_contains(fixture_events(&f), "2 - switch state=0 to one 11 120\n");
	ck_assert_uint_eq(format_requests, 2);
	ck_assert_uint_eq(decoder_stats(f.decoder)->records_unknown, 2);
	fixture_finish(&f);
}
