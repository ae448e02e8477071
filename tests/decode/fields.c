#include "tests/decode/fixture.h"

#define ID ID_FIRST_FREE
#define CODE UINT64_C(0xffffffff81000000)

static void add_location(struct record *record, size_t offset, size_t size)
{
	record_add_number(record, offset | size << 16, 4);
}

/* The one event's text, without its time and pid. */
static const char *decode_one(struct fixture *fixture, const struct record *record)
{
	pages_add(&fixture->pages, 1, record);
	const char *events = fixture_events(fixture);
	fixture_finish(fixture);
	ck_assert_msg(span_starts_with(span_of_text(events), "1 7 "), "%s", events);
	return events + 4;
}

TEST_LOOP(generic_events_keep_every_kind_of_field, 2)
{
	struct fixture f;
	struct record r;

	fixture_init(&f, KERNEL_64);
	f.options.dense_generic_events = _i;
	fixture_add(&f, "new/all", ID,
		    "s8 tiny:-1;bool on:1;u16 port:2;dev_t dev:4;long big:-8;char tag[2 + 2]:4;"
		    "u8 mac[4]:4;int pair[2]:-8;__data_loc char[] name:4;__rel_loc char[] rel:4;"
		    "__data_loc u16[] list:4;__data_loc cpumask_t cpus:4;__data_loc u8[] none:4;"
		    "struct uuid id:3;char rest[]:0;",
		    NULL);
	record_begin(&r, ID, 7);
	record_add(&r, "\xfe\x01\xff\xff", 4);
	record_add_number(&r, 8 << 20 | 1, 4);
	record_add_number(&r, (uint64_t)INT64_MIN, 8);
	record_add(&r, "full\x00\x1b\xa0\xff", 8);
	record_add(&r, (int32_t[]){ -1, 2 }, 8);
	add_location(&r, 68, 4);
	add_location(&r, 72 - 48, 4);
	add_location(&r, 76, 4);
	add_location(&r, 80, 2);
	add_location(&r, 0, 0);
	record_add(&r, "\x01\x02\x03tail\0abc\0xyz\0\x01\0\x00\x01\x0f\x81", 22);
	ck_assert_str_eq(
		decode_one(&f, &r),
		"all tiny=-2 on=1 port=65535 dev=2049 big=-9223372036854775808 tag=full "
		"mac=001ba0ff pair={-1,2} name=abc rel=xyz list={1,256} cpus=0-3,8,15 none= "
		"id=010203 rest=tail\n");
	fixture_assert_decodes_strictly();
	ck_assert_str_eq(trace_query(FIXTURE_TRACE,
				     "select count(*), sum(display_value = '{-1,2}') from "
				     "ftrace_event join args using (arg_set_id)"),
			 "15,1\n");
	trace_assert_imports_cleanly(FIXTURE_TRACE);
}

TEST_LOOP(events_of_any_width_import_with_all_their_fields, 3)
{
	struct fixture f;
	struct record r;
	const char *fields = "";
	int count = (int[]){ 31, 32, 60 }[_i];

	fixture_init(&f, KERNEL_64);
	record_begin(&r, ID, 7);
	for (int i = 1; i <= count; i++) {
		fields = test_format("%su64 f%d:8;", fields, i);
		record_add_number(&r, (uint64_t)i << 40, 8);
	}
	fixture_add(&f, "new/wide", ID, fields, NULL);
	assert_contains(decode_one(&f, &r),
			test_format(" f%d=%llu\n", count, (long long)count << 40));
	ck_assert_int_eq(trace_query_number(FIXTURE_TRACE,
					    "select sum(int_value >> 40) from "
					    "ftrace_event join args using (arg_set_id)"),
			 count * (count + 1) / 2);
	trace_assert_imports_cleanly(FIXTURE_TRACE);
}

TEST(the_print_format_tells_text_from_bytes)
{
	struct fixture f;
	struct record r;

	fixture_init(&f, KERNEL_64);
	fixture_add(&f, "new/bytes", ID, "u8 word[4]:4;char mac[4]:4;u8 key[4]:4;",
		    "\"%d%% \\\"%.*s\\\", %pM\" \" %s\", f(1, ','), 4, REC->word, REC->mac, "
		    "__print_hex(REC->key, 4)");
	record_begin(&r, ID, 7);
	record_add(&r, "abc\0abc\0abc", 12);
	ck_assert_str_eq(decode_one(&f, &r), "bytes word=abc mac=61626300 key=61626300\n");
}

TEST(drifted_types_are_converted)
{
	struct fixture f;
	struct record r;

	fixture_init(&f, KERNEL_64);
	/* The message has a string, an int32, a string and an int32. */
	fixture_add(&f, "sched/sched_process_fork", ID,
		    "u64 parent_pid:8;int parent_comm:-4;__data_loc char[] child_comm:4;"
		    "char child_pid[4]:4;int added_later:4;",
		    NULL);
	record_begin(&r, ID, 7);
	record_add_number(&r, 5000000000, 8);
	record_add_number(&r, (uint64_t)-12, 4);
	add_location(&r, 32, 3);
	record_add(&r, "1234....sh", 11);
	ck_assert_str_eq(decode_one(&f, &r),
			 "sched_process_fork parent_comm=-12 "
			 "parent_pid=5000000000 child_comm=sh child_pid=1234\n");
}

TEST(a_rename_without_a_pid_applies_to_its_own_thread)
{
	struct fixture f;
	struct record r;

	fixture_init(&f, KERNEL_64);
	fixture_add(&f, "task/task_rename", ID, "char oldcomm[16]:16;char newcomm[16]:16;", NULL);
	record_begin(&r, ID, 7);
	record_add_text(&r, "old", 16);
	record_add_text(&r, "new", 16);
	ck_assert_str_eq(decode_one(&f, &r), "task_rename pid=7 oldcomm=old newcomm=new\n");
}

TEST(odd_and_damaged_fields_cost_only_themselves)
{
	struct fixture f;
	struct record r;

	fixture_init(&f, KERNEL_64);
	fixture_add(&f, "new/odd", ID,
		    "int a:4;;;(:4;__data_loc char[] wide:8;__data_loc char[] far:4;int b:4;"
		    "char huge[9000]:9000;",
		    "nonsense(");
	record_begin(&r, ID, 7);
	record_add_text(&r, "\1", 16);
	add_location(&r, 28, 5);
	record_add_number(&r, 2, 4);
	pages_add(&f.pages, 1, &r);
	ck_assert_str_eq(fixture_events(&f), "1 7 odd a=1 b=2\n");
	ck_assert_uint_eq(decoder_stats(f.decoder)->fields_odd, 3);
	ck_assert_uint_eq(decoder_stats(f.decoder)->fields_damaged, 1);

	struct event_spec spec = { "new", "bad", span_of_text("name: bad\nID: 9\nformat:\n") };
	ck_assert_int_eq(decoder_add_event(f.decoder, &spec, &f.err), -EINVAL);
	spec.format.size = 0;
	ck_assert_int_eq(decoder_add_event(f.decoder, &spec, &f.err), -EINVAL);
	fixture_finish(&f);
}

TEST(string_pointers_are_looked_up)
{
	struct fixture f;
	struct record r;

	test_write_file("printk_formats",
			"0xc0001000 : \"say \\\"hi\\\"\\n\"\n0xc0002000 : \"x\"\n");
	fixture_init(&f, KERNEL_32);
	fixture_add(&f, "new/strings", ID, "const char * known:4;const char * unknown:4;",
		    "\"%s %s\", REC->known, REC->unknown");
	record_begin(&r, ID, 7);
	record_add(&r, (uint32_t[]){ 0xc0001000, 0xc0003000 }, 8);
	ck_assert_str_eq(decode_one(&f, &r), "strings known=say \"hi\"\\0a unknown=\n");
}

TEST(kprobes_become_slices)
{
	struct fixture f;
	struct record r;

	fixture_init(&f, KERNEL_64);
	for (unsigned i = 0; i < 3; i++) {
		struct format_text format =
			format_text(ID + i, "unsigned long __probe_ip:8;", NULL);
		struct event_spec spec = { "probes", "p", span_of_text(format.text),
					   EVENT_KPROBE_BEGIN + i, "do_sys_open" };

		assert_ok(decoder_add_event(fixture_decoder(&f), &spec, &f.err), f.err);
		record_begin(&r, ID + i, 7);
		record_add_number(&r, CODE, 8);
		pages_add(&f.pages, 10 + 5 * i, &r);
	}
	ck_assert_str_eq(fixture_events(&f),
			 "10 7 kprobe do_sys_open 1\n15 7 kprobe do_sys_open 2\n"
			 "20 7 kprobe do_sys_open 3\n");
	fixture_finish(&f);
	ck_assert_str_eq(trace_query(FIXTURE_TRACE, "select ts, dur from slice"), "10,5\n20,0\n");
}

TEST(the_first_matching_rule_filters_markers)
{
	FtraceConfig__PrintFilter__Rule__AtraceMessage counter = { .type = "C", .prefix = "keep" };
	FtraceConfig__PrintFilter__Rule keep = { .atrace_msg = &counter, .allow = true };
	FtraceConfig__PrintFilter__Rule drop = { .prefix = "C|" };
	FtraceConfig__PrintFilter filter = {
		.n_rules = 2, .rules = (FtraceConfig__PrintFilter__Rule *[]){ &keep, &drop }
	};
	const char *markers[] = {
		"C|12|keeper|1", "C|12|other|1", "C|x|keep", "C|12", "B|1|a", "C"
	};
	struct fixture f;

	fixture_init(&f, KERNEL_64);
	f.options.print_filter = &filter;
	fixture_add_busy_events(&f);
	for (size_t i = 0; i < ARRAY_SIZE(markers); i++)
		pages_add_marker(&f.pages, i, 7, markers[i]);
	ck_assert_str_eq(fixture_events(&f),
			 "0 7 print buf=C|12|keeper|1\n4 7 print buf=B|1|a\n5 7 print buf=C\n");
	ck_assert_uint_eq(f.cpu.events_written, 3);
	fixture_finish(&f);
}
