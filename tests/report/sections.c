#include <pty.h>

#include "base/cleanup.h"
#include "protos/wire.h"
#include "tests/report/fixture.h"

#define SYSCALL(start, end, tid, id, result)           \
	EVENT(start, tid, "sys_enter { id: " #id " }") \
	EVENT(end, tid, "sys_exit { id: " #id " ret: " #result " }")
#define CPU_STATS(phase, lost) \
	PACKET("ftrace_stats { phase: " #phase " cpu_stats { cpu: 1 overrun: " #lost " } }")
#define FILES                                                                                      \
	ON_CPU(0, FILE_EVENT(10, 10, "ext4_da_write_begin", 7),                                    \
	       FILE_EVENT(20, 11, "ext4_sync_file_enter", 7),                                      \
	       FILE_EVENT(30, 20, "ext4_read_folio", 7), FILE_EVENT(40, 20, "ext4_read_folio", 8), \
	       FILE_EVENT(520, 11, "ext4_sync_file_exit", 7)),                                     \
		PROCESS(10, 1, "'db'"), THREAD(11, 10), PROCESS(20, 1, "'cat'"),                   \
		PATH(7, "/var/db/log")

TEST(files_have_paths_users_and_syncs)
{
	write_trace(FILES);

	json_t *report = report_json("");
	assert_json(report, "files",
		    "[{'path': '/var/db/log', 'device': '8:1', 'inode': 7, 'events': 4, 'reads': 1,"
		    "  'writes': 1, 'sync': {'count': 1, 'max_ns': 500},"
		    "  'processes': [{'name': 'db', 'events': 3}, {'name': 'cat', 'events': 1}]},"
		    " {'path': null, 'inode': 8, 'sync': null}]");
	assert_json(report, "trust/unnamed_inodes", "1");
	assert_contains(report_text(""), "(inode 8 on 8:1)");
	assert_contains(dump_text(""), "cat ext4_read_folio dev=8:1 ino=7 path=/var/db/log\n");
	assert_json(report_json("--pid 20"), "files", "[{'events': 1}, {'events': 1}]");
}

TEST(markers_make_slices_and_counters)
{
	write_trace(ON_CPU(0, MARKER(0, 10, "E|10"), MARKER(100, 10, "B|10|outer"),
			   MARKER(200, 10, "B|10|a|b"), MARKER(250, 11, "S|10|job|7"),
			   MARKER(300, 10, "E"), MARKER(400, 10, "C|10|depth|-3")),
		    ON_CPU(1, MARKER(500, 10, "C|10|depth|9"), MARKER(600, 10, "F|10|job|8"),
			   MARKER(700, 10, "F|10|job|7"), MARKER(800, 10, "I|10|tick"),
			   MARKER(900, 10, "free text"), MARKER(1100, 10, "E|10")));

	json_t *report = report_json("");
	assert_json(report, "slices",
		    "[{'name': 'outer', 'total_ns': 1000, 'max_at_ns': 100, 'max_in': {'pid': 10}},"
		    " {'name': 'job', 'total_ns': 450}, {'name': 'a|b', 'total_ns': 100},"
		    " {'name': 'tick', 'count': 1, 'total_ns': 0}]");
	assert_json(report, "counters",
		    "[{'name': 'depth', 'count': 2, 'min': -3, 'mean': 3, 'max': 9, 'last': 9}]");
	assert_contains(dump_text(""), "print buf=E|10 name=outer duration_ns=1000\n");
}

TEST(system_calls_by_time)
{
	write_trace(LINUX("6.1.0"),
		    ON_CPU(0, SYSCALL(0, 100, 10, 0, 1), SYSCALL(200, 500, 10, 0, -11),
			   SYSCALL(600, 2600, 10, 74, 0), EVENT(2700, 20, "sys_exit { id: 1 }")));
	assert_json(report_json(""), "syscalls",
		    "[{'name': 'fsync', 'count': 1, 'total_ns': 2000, 'errors': 0},"
		    " {'name': 'read', 'count': 2, 'p50_ns': 200, 'max_ns': 300, 'errors': 1}]");
	assert_contains(dump_text(""), "sys_enter id=74 call=fsync\n");
}

TEST(polled_counters_have_names)
{
	write_trace(PACKET("timestamp: 1 sys_stats { meminfo { key: MEMINFO_MEM_FREE value: 9 } }"),
		    PACKET("timestamp: 2 sys_stats { meminfo { key: MEMINFO_MEM_FREE "
			   "value: 7 } }"));
	assert_json(report_json(""), "counters",
		    "[{'name': 'meminfo.mem_free', 'polled': true, 'max': 9, 'last': 7}]");
}

TEST(counter_values_are_easy_to_read)
{
	write_trace(ON_CPU(0, MARKER(1, 1, "C|1|heap|-1234567"),
			   MARKER(2, 1, "C|1|heap|2500000000"), MARKER(3, 1, "C|1|heap|60590000")));
	assert_contains(report_text(""), "3  -1,234,567  2.5G  60.59M  ");
}

TEST(recorder_speaks_for_itself_of_unnamed_inodes)
{
	write_trace(FILES);
	assert_contains(report_text(""), "note: inodes without a path: 1\n");
	write_trace(FILES,
		    ATTRIBUTE("tracetap.remark.0", "string_value: '1 unresolved (deleted)'"));
	assert_contains(report_text(""), "  1 unresolved (deleted)\n");
	assert_lacks(report_text(""), "without a path");
}

TEST(events_by_count_and_bytes)
{
	write_trace(ON_CPU(0, MARKER(1, 1, "12345678"), MARKER(2, 1, "12345678"), WAKE(3, 1, 2)));
	assert_json(report_json(""), "events",
		    "[{'name': 'ftrace/print', 'kind': 'kernel', 'count': 2, 'bytes': 38},"
		    " {'name': 'sched/sched_waking', 'count': 1, 'bytes': 15}]");
}

TEST(trust_names_every_kind_of_loss)
{
	write_trace(PACKET("trace_config { data_sources { config { name: 'linux.ftrace' } } "
			   "data_sources { config { name: 'track_event' } } }"),
		    ON_CPU(0, SWITCH(1, 0, 0, 10)),
		    ON_CPU(1, "lost_events: true ", WAKE(2, 10, 20)), CPU_STATS(START_OF_TRACE, 5),
		    CPU_STATS(END_OF_TRACE, 1205), PROCESS(10, 1, "'known'"),
		    ATTRIBUTE("tracetap.shortfall.0", "string_value: 'no x/y'"));
	assert_json(
		report_json(""), "trust",
		"{'complete': false, 'cpu_losses': [{'cpu': 1, 'lost_events': 1200, 'gaps': 1}],"
		" 'silent_sources': ['track_event'], 'unnamed_pids': [20]}");

	const char *text = report_text("");
	assert_lacks(text, "no losses");
	assert_contains(text, "problem: no x/y\n  problem: CPU 1 lost 1,200 events\n");
	assert_contains(text, "note: the data source track_event gave nothing");
	assert_contains(dump_text(""), "0.000000001 1 - - - lost_events\n");
}

TEST(empty_sections_become_hints)
{
	write_trace(FILES);

	const char *text = report_text("");
	assert_lacks(text, "CPU load");
	assert_lacks(text, "Wake-up");
	assert_contains(text, "  CPU time      sched/sched_switch\n");
	assert_contains(text, "  System calls  raw_syscalls/*");
	assert_lacks(text, "  Files  ");
}

#define LONG "0123456789-世界-0123456789-0123456789-0123456789-0123456789-0123456789-0123456789"
#define HOSTILE "\\033[2J\\007\\302\\233\\377\\n\\\"\\\\\\342\\200\\256"
#define ALL_NAMED(text)                                                                          \
	LINUX(text),                                                                             \
		ON_CPU(0, SWITCH(0, 0, 0, 10), RENAME(1, 10, text), MARKER(2, 10, "B|10|" text), \
		       MARKER(3, 10, "C|10|" text "|123456789012"), FILE_EVENT(4, 10, text, 7),  \
		       WAKE(5, 10, 20), MARKER(123456789000000, 10, "E"),                        \
		       SWITCH(123456789000000, 10, 16, 20)),                                     \
		PROCESS(10, 1, "'" text "', '" text "'"), PATH(7, text),                         \
		PACKET("trigger { trigger_name: '" text "' }"),                                  \
		ATTRIBUTE("tracetap.warning.0", "string_value: '" text "'"),                     \
		ATTRIBUTE("tracetap.command_pid", "long_value: 10")

TEST(long_names_fit_80_columns)
{
	write_trace(ALL_NAMED(LONG));
	ck_assert_str_eq(shell_ok("tracetap report t.pftrace >r && LC_ALL=C.UTF-8 wc -L <r"),
			 "80\n");
	assert_lacks(report_text(""), LONG);
	assert_contains(report_text("--wide"), LONG " " LONG);
}

TEST(compiler_line_keeps_its_file)
{
	write_trace(ON_CPU(0, SWITCH(0, 0, 0, 10), SWITCH(5, 10, 1, 0)),
		    PROCESS(10, 1,
			    "'/usr/lib/cc1', '-I', '.', '-MF', 'out/main.d', '-D', '" LONG
			    "', 'src/main.c', '-O2'"));
	assert_contains(report_text(""), "  cc1 …/main.c -O2\n");
}

TEST(hostile_text_stays_text)
{
	static const char *const commands[] = { "report", "report --wide", "report --json", "dump",
						"dump --json" };

	write_trace(ALL_NAMED(HOSTILE));
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		const char *text = shell_ok("tracetap %s t.pftrace", commands[i]);

		assert_contains(text, "\\x1b[2J");
		ck_assert_ptr_null(strpbrk(text, "\033\007\377\233"));
		assert_lacks(text, "\200\256"); /* the end of a right-to-left override */
	}
	assert_contains(json_string_value(json_at(report_json(""), "files/0/path")), "\\xff");
	ck_assert_str_eq(shell_ok("tracetap dump t.pftrace | wc -l"), "10\n");
}

TEST(dump_as_json_lines)
{
	write_trace(FILES);

	json_t *lines = json_loads(shell_ok("echo [; tracetap dump --json --to 0.02us --pid 20 "
					    "t.pftrace | paste -sd,; echo ]"),
				   0, NULL);
	assert_json(lines, "",
		    "[{'time_ns': 20, 'ts': 30, 'cpu': 0, 'pid': 20, 'tid': 20, 'thread': 'cat',"
		    "  'event': 'ext4_read_folio',"
		    "  'fields': {'dev': '8:1', 'ino': 7, 'path': '/var/db/log'}}]");
	json_decref(lines);
}

TEST(described_events_and_symbols_are_spelled_out)
{
	/* Event 70000 is "tick", with field 1 an int64 "n" and field 2 a uint64 "caller". */
	static const uint8_t event[] = { 0x08, 0x05, 0x10, 0x0a, 0x82, 0x97,
					 0x22, 0x04, 0x08, 0x07, 0x10, 0x03 };
	uint8_t bytes[64];
	uint8_t *packet = wire_begin(bytes, FIELD_Trace_packet, 1);
	uint8_t *out = wire_put_number(packet, FIELD_TracePacket_trusted_packet_sequence_id, 2);
	uint8_t *bundle = wire_begin(out, FIELD_TracePacket_ftrace_events, 1);

	out = wire_put_number(bundle, FIELD_FtraceEventBundle_cpu, 0);
	out = wire_put_bytes(out, FIELD_FtraceEventBundle_event, event, sizeof(event));
	wire_end(bundle, out, 1);
	wire_end(packet, out, 1);
	test_write_bytes("event", bytes, (size_t)(out - bytes));
	write_trace(PACKET("trusted_packet_sequence_id: 2 sequence_flags: 1 "
			   "interned_data { kernel_symbols { iid: 3 str: 'do_tick' } } "
			   "ftrace_events { cpu: 0 generic_event_descriptors { field_id: 70000 "
			   "group_name: 'clock' event_descriptor: '\\n\\4tick"
			   "\\22\\7\\n\\1n\\30\\1(\\3\\22\\14\\n\\6caller\\30\\2(\\4' } }"));
	shell_ok("cat event >>t.pftrace");
	ck_assert_str_eq(dump_text(""), "0.000000000 0 10 10 - tick n=7 caller=do_tick\n");
	assert_json(report_json(""), "events", "[{'name': 'clock/tick'}]");
}

static bool has_colour_on_terminal(const char *environment)
{
	AUTO_FD int master = -1;
	AUTO_FD int terminal = -1;
	char start[8] = "";

	if (openpty(&master, &terminal, NULL, NULL, NULL) < 0)
		test_skip("no pseudo-terminals");
	shell_ok("%s tracetap report t.pftrace >%s", environment, ttyname(terminal));
	ck_assert_int_gt(read(master, start, sizeof(start)), 0);
	return start[0] == '\033';
}

TEST(colour_only_on_a_terminal)
{
	write_trace(FILES);
	assert_lacks(report_text(""), "\033");
	ck_assert(has_colour_on_terminal("NO_COLOR= TERM=xterm"));
	ck_assert(!has_colour_on_terminal("NO_COLOR=1 TERM=xterm"));
	ck_assert(!has_colour_on_terminal("NO_COLOR= TERM=dumb"));
}

TEST(bad_options_are_explained)
{
	static const char *const cases[][2] = {
		{ "--pid x", "--pid takes process ids" },
		{ "--pid 10,", "--pid takes process ids" },
		{ "--pid 99999999999", "--pid takes process ids" },
		{ "--pid 77", "t.pftrace: it has no process 77" },
		{ "--children", "--children needs --pid" },
		{ "--top -1", "--top takes a number" },
		{ "--from soon", "--from" },
		{ "--from 1s", "leave nothing of it" },
		{ "other", "give one trace" },
		{ "--colour", "--colour" },
	};

	write_trace(FILES);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct outcome outcome = shell("tracetap report %s t.pftrace", cases[i][0]);

		ck_assert_int_eq(outcome.status, 1);
		ck_assert_str_eq(outcome.out, "");
		assert_contains(outcome.err, cases[i][1]);
	}
	ck_assert_int_eq(shell("tracetap report t.pftrace >/dev/full").status, 1);
}

static void assert_keys_documented(json_t *value, const char *page)
{
	const char *key;
	json_t *part;
	size_t i;

	json_object_foreach(value, key, part) {
		assert_contains(page, test_format("`%s`", key));
		assert_keys_documented(part, page);
	}
	json_array_foreach(value, i, part) assert_keys_documented(part, page);
}

TEST(json_keys_are_documented)
{
	write_trace(ALL_NAMED("x"), FILES, CPU_STATS(END_OF_TRACE, 1),
		    ON_CPU(1, SYSCALL(6, 7, 10, 0, 0)));
	assert_keys_documented(report_json(""),
			       test_read_file(test_source_path("docs/report.md"), NULL));
}
