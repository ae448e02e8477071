#include "tests/decode/fixture.h"
#include "tests/support/shell.h"

#define ID ID_FIRST_FREE

static const struct task idle = { "idle", 0, 120 };

static const char *dump_of(struct fixture *f)
{
	fixture_decode(f);
	fixture_bytes(f);
	fixture_finish(f);
	return shell_ok("tracetap dump " FIXTURE_TRACE);
}

TEST(typed_events_keep_the_fields_that_their_message_lacks)
{
	enum {
		COUNT = 20000
	}; /* several bundles */
	struct fixture f;
	struct record record;

	fixture_init(&f, KERNEL_64);
	fixture_add_busy_events(&f);
	fixture_add(&f, "oom/mark_victim", ID, "int pid:-4;char comm[8]:8;short adj:-2;", NULL);
	for (unsigned i = 0; i < COUNT; i++) {
		record_begin(&record, ID, 7);
		record_add_number(&record, i, 4);
		record_add_text(&record, i % 2 ? "odd" : "even", 8);
		record_add_number(&record, -(uint64_t)i, 2);
		pages_add(&f.pages, 10 + 3 * i, &record);
		if (i % 3 == 0)
			pages_add_switch(&f.pages, 11 + 3 * i, &idle, 0, &idle);
		if (i % 5 == 0)
			pages_add_marker(&f.pages, 12 + 3 * i, 7, "C|7|c|1");
	}
	const char *at = dump_of(&f);
	for (unsigned i = 0; i < COUNT; i++) {
		char wanted[64];

		snprintf(wanted, sizeof(wanted), " mark_victim pid=%u comm=%s adj=%d\n", i,
			 i % 2 ? "odd" : "even", -(int)i);
		if (!(at = memmem(at, strnlen(at, 512), wanted, strlen(wanted))))
			ck_abort_msg("no%s", wanted);
		at += strlen(wanted);
	}
	ck_assert_str_eq(shell_ok("tracetap dump " FIXTURE_TRACE " | grep -c mark_victim"),
			 "20000\n");
	fixture_assert_decodes_strictly();
	ck_assert_int_eq(trace_query_number(FIXTURE_TRACE,
					    "select count(*) from ftrace_event where name "
					    "not in ('print', 'sched_switch')"),
			 COUNT);
	trace_assert_imports_cleanly(FIXTURE_TRACE);
}

TEST(an_event_of_another_architecture_is_generic)
{
	struct fixture f;
	struct record record;

	fixture_init(&f, KERNEL_64);
	fixture_add(&f, "kvm/kvm_exit", ID, "unsigned int exit_reason:4;", NULL);
	record_begin(&record, ID, 7);
	record_add_number(&record, 12, 4);
	pages_add(&f.pages, 1, &record);
	ck_assert_str_eq(fixture_events(&f), "1 7 kvm_exit exit_reason=12\n");
	fixture_finish(&f);
}

TEST(a_verbose_waking_keeps_its_flags_in_an_interrupt)
{
	struct fixture f;

	fixture_init(&f, KERNEL_64);
	f.options.compact_sched = false;
	fixture_add_busy_events(&f);
	pages_add_waking(&f.pages, 1, 7, &idle, 1);
	pages_at(&f.pages, 0)[16 + 4 + 2] = 0x09;
	pages_add_waking(&f.pages, 2, 7, &idle, 2);

	const char *dump = dump_of(&f);
	assert_contains(dump, "target_cpu=1 common_flags=9");
	assert_contains(dump, "target_cpu=2\n");
}

static int32_t host_pid_of(void *context, struct decoder *decoder, int32_t tid, int32_t pid)
{
	(void)decoder;
	(void)context;
	return pid == 1 ? tid / 10 * 10 : pid;
}

TEST(markers_of_two_containers_go_to_their_own_processes)
{
	static const char *const markers[] = { "S|1|job|5\n", "B|1|draw\n",  "C|1|depth|3\n",
					       "E|1\n",	      "F|1|job|5\n", "C|1x|odd|3\n" };
	struct fixture f;

	fixture_init(&f, KERNEL_64);
	f.options.host_pid_of = host_pid_of;
	fixture_add_busy_events(&f);
	for (size_t i = 0; i < ARRAY_SIZE(markers); i++) {
		pages_add_marker(&f.pages, 10 + 10 * i, 4001, markers[i]);
		pages_add_marker(&f.pages, 15 + 10 * i, 51, markers[i]);
	}
	const char *events = fixture_events(&f);
	assert_contains(events, "40 4001 print buf=E|4000\\0a\n45 51 print buf=E|50\\0a\n");
	assert_contains(events, "buf=C|1x|odd|3");
	assert_contains(dump_of(&f), " buf=C|1|depth|3 host_pid=4000\n");
	ck_assert_str_eq(trace_query(FIXTURE_TRACE,
				     "select pid, dur from slice s join process_track t on "
				     "s.track_id = t.id join process using (upid) order by 1"),
			 "50,40\n4000,40\n");
}
