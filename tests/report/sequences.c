#include "tests/report/fixture.h"

#define ON(sequence, body) PACKET("trusted_packet_sequence_id: " #sequence " " body)
#define CLEARED "sequence_flags: 1 "
#define NEEDS_STATE "sequence_flags: 2 "
#define AFTER_LOSS "previous_packet_dropped: 1 "
#define DESCRIPTOR(us)                                                  \
	"thread_descriptor { pid: 10 tid: 11 thread_name: 'main' "      \
	"reference_timestamp_us: " #us " reference_thread_time_us: 50 " \
	"reference_thread_instruction_count: 7000 } "
#define DELTA(us, name) \
	"track_event { timestamp_delta_us: " #us " type: TYPE_INSTANT name: '" name "' }"
#define AT(time, event) "timestamp: " #time " track_event { " event " } "
#define NAME(id, name) "interned_data { event_names { iid: " #id " name: '" name "' } } "
#define BEGIN "type: TYPE_SLICE_BEGIN "
#define END "type: TYPE_SLICE_END "
#define INSTANT "type: TYPE_INSTANT "
#define TRACK(uuid, more) "track_descriptor { uuid: " #uuid " " more " } "
#define THREAD_TRACK TRACK(1, "thread { pid: 10 tid: 11 thread_name: 'main' }")
#define DEFAULT_TRACK "trace_packet_defaults { track_event_defaults { track_uuid: 1 } } "
#define COUNT(time, value) AT(time, "type: TYPE_COUNTER track_uuid: 2 counter_value: " #value)
#define CLOCK(id, time, more) "clocks { clock_id: " #id " timestamp: " #time " " more " } "

/* "TIMESTAMP:NAME " for each event, or the value for a counter. */
static void assert_events(const char *expected, int skipped)
{
	const char *lines = shell_ok("tracetap dump --json t.pftrace");
	const char *found = "";

	for (const char *line = lines; *line; line = strchr(line, '\n') + 1) {
		json_t *event = json_loads(line, JSON_DISABLE_EOF_CHECK, NULL);
		json_t *value = json_object_get(json_at(event, "fields"), "value");

		found = test_format("%s%lld:%s ", found, number_at(event, "ts"),
				    value ? test_format("%g", json_number_value(value))
					  : json_string_value(json_at(event, "fields/name")));
		json_decref(event);
	}
	ck_assert_str_eq(found, expected);
	ck_assert_int_eq(number_at(report_json(""), "trust/skipped_packets"), skipped);
}

TEST(descriptor_sets_ids_and_references)
{
	write_trace(ON(2, CLEARED DESCRIPTOR(1000)),
		    ON(2, "track_event { " BEGIN "name: 'work' timestamp_delta_us: 5 "
			  "thread_time_delta_us: 2 thread_instruction_count_delta: 100 }"),
		    ON(2, "track_event { " END "timestamp_delta_us: 10 thread_time_delta_us: 4 "
			  "thread_instruction_count_delta: 900 }"));
	assert_events("1005000:work 1015000:work ", 0);
	assert_contains(
		dump_text(""),
		"- 10 11 main slice_begin name=work thread_time_ns=52000 instructions=7100\n");
	assert_json(report_json(""), "slices",
		    "[{'total_ns': 10000, 'thread_time_ns': 4000, 'instructions': 900}]");
}

TEST(absolute_time_leaves_the_reference_alone)
{
	write_trace(ON(2, CLEARED DESCRIPTOR(1)), ON(2, DELTA(1, "a")),
		    ON(2, "track_event { timestamp_absolute_us: 90 " INSTANT "name: 'b' }"),
		    ON(2, DELTA(1, "c")));
	assert_events("2000:a 3000:c 90000:b ", 0);
}

TEST(loss_invalidates_deltas_until_the_next_descriptor)
{
	write_trace(ON(2, DELTA(1, "early")), ON(2, CLEARED DESCRIPTOR(10)), ON(2, DELTA(1, "a")),
		    ON(2, AFTER_LOSS DELTA(1, "lost")), ON(2, DELTA(1, "lost")),
		    ON(2, DESCRIPTOR(20)), ON(2, DELTA(1, "b")));
	assert_events("11000:a 21000:b ", 3);
	assert_contains(shell("tracetap dump t.pftrace").err, "packets skipped because");
	assert_json(report_json(""), "trust/complete", "false");
}

TEST(sequences_do_not_share_state)
{
	write_trace(ON(2, CLEARED NAME(1, "two") DESCRIPTOR(10)), ON(3, CLEARED NAME(1, "three")),
		    ON(3, AT(5, INSTANT "name_iid: 1")), ON(3, AFTER_LOSS DELTA(1, "lost")),
		    ON(2, "track_event { timestamp_delta_us: 1 name_iid: 1 " INSTANT "}"));
	assert_events("5:three 11000:two ", 1);
}

TEST(clear_keeps_the_thread_and_drops_the_rest)
{
	write_trace(ON(2, CLEARED NAME(1, "old") DESCRIPTOR(10)),
		    ON(2, "incremental_state_cleared: true"), ON(2, DELTA(1, "no reference")),
		    ON(2, AT(5, INSTANT "name_iid: 1")),
		    ON(2, NAME(1, "new") AT(6, INSTANT "name_iid: 1")));
	assert_events("6:new ", 2);
	assert_contains(dump_text(""), " - 10 11 main instant name=new\n");
}

TEST(packet_that_needs_lost_state_is_skipped)
{
	write_trace(ON(2, NEEDS_STATE AT(1, INSTANT "name: 'unclear'")),
		    ON(2, CLEARED NAME(1, "a") AT(2, INSTANT "name_iid: 1")),
		    ON(2, AFTER_LOSS NEEDS_STATE AT(3, INSTANT "name_iid: 1")),
		    ON(2, AT(4, INSTANT "name_iid: 1")), ON(2, AT(5, INSTANT "name: 'plain'")),
		    ON(2, AFTER_LOSS CLEARED NAME(1, "b") AT(6, INSTANT "name_iid: 1")));
	assert_events("2:a 5:plain 6:b ", 3);
}

TEST(end_of_a_nameless_slice_closes_no_other)
{
	write_trace(ON(2, CLEARED DEFAULT_TRACK THREAD_TRACK), ON(2, AT(10, BEGIN "name: 'outer'")),
		    ON(2, AT(20, BEGIN "name_iid: 9")), ON(2, AT(30, END)), ON(2, AT(50, END)));
	assert_json(report_json(""), "slices", "[{'name': 'outer', 'total_ns': 40}]");
}

TEST(defaults_last_until_a_clear_or_a_loss)
{
	write_trace(ON(3, THREAD_TRACK), ON(2, CLEARED DEFAULT_TRACK AT(1, INSTANT "name: 'a'")),
		    ON(2, AFTER_LOSS AT(2, INSTANT "name: 'unsure'")),
		    ON(2, CLEARED AT(3, INSTANT "name: 'global'")));
	ck_assert_str_eq(dump_text(""), "0.000000000 - 10 11 main instant name=a\n"
					"0.000000002 - - - - instant name=global\n");
}

TEST(incremental_counter)
{
	write_trace(ON(2, CLEARED TRACK(2, "name: 'sent' counter { is_incremental: true "
					   "unit_multiplier: 10 unit: UNIT_SIZE_BYTES }")),
		    ON(2, COUNT(1, 5)), ON(2, COUNT(2, -2)), ON(2, AFTER_LOSS COUNT(3, 1)),
		    ON(2, CLEARED COUNT(4, 7)),
		    ON(2, AT(5, "type: TYPE_COUNTER track_uuid: 2 "
				"double_counter_value: 0.25")));
	assert_events("1:50 2:30 4:70 5:72.5 ", 1);
	assert_json(report_json(""), "counters", "[{'name': 'sent', 'unit': 'bytes', 'count': 4}]");
}

TEST(thread_time_as_an_extra_counter)
{
	write_trace(ON(2, CLEARED THREAD_TRACK "trace_packet_defaults { track_event_defaults { "
					       "track_uuid: 1 extra_counter_track_uuids: 2 } }"),
		    ON(2, TRACK(2, "parent_uuid: 1 counter { type: COUNTER_THREAD_TIME_NS "
				   "is_incremental: true unit_multiplier: 1000 }")),
		    ON(2, AT(0, BEGIN "name: 'work' extra_counter_values: 40")),
		    ON(2, AT(9000, END "extra_counter_values: 3")));
	assert_json(report_json(""), "slices", "[{'total_ns': 9000, 'thread_time_ns': 3000}]");
}

TEST(times_follow_the_snapshot_before_them)
{
	write_trace(ON(1, "clock_snapshot { " CLOCK(6, 1000, "") CLOCK(3, 100, "") "}"),
		    ON(2, "timestamp_clock_id: 3 " AT(150, INSTANT "name: 'before'")),
		    ON(2, "timestamp_clock_id: 3 " AT(250, INSTANT "name: 'resumed'")),
		    ON(2, AT(2000, INSTANT "name: 'boot'")),
		    ON(1, "clock_snapshot { " CLOCK(6, 5000, "") CLOCK(3, 200, "") "}"));
	assert_events("1050:before 2000:boot 5050:resumed ", 0);
}

#define MICROSECONDS(boot)                                                                      \
	"trace_packet_defaults { timestamp_clock_id: 64 } clock_snapshot { " CLOCK(6, boot, "") \
		CLOCK(64, 7, "is_incremental: true unit_multiplier_ns: 1000") "}"

TEST(incremental_clock)
{
	write_trace(ON(2, CLEARED MICROSECONDS(10000)), ON(2, AT(2, INSTANT "name: 'a'")),
		    ON(2, "timestamp: 1 " THREAD_TRACK), ON(2, AT(3, INSTANT "name: 'b'")),
		    ON(3, "timestamp_clock_id: 64 " AT(1, INSTANT "name: 'not its clock'")),
		    ON(2, AFTER_LOSS AT(1, INSTANT "name: 'lost'")),
		    ON(2, CLEARED MICROSECONDS(50000)), ON(2, AT(1, INSTANT "name: 'c'")));
	assert_events("12000:a 16000:b 51000:c ", 2);
}

TEST(unrelated_clock_is_left_out_with_a_warning)
{
	write_trace(ON(1, "clock_snapshot { " CLOCK(6, 1000, "") "}"),
		    ON(2, "timestamp_clock_id: 200 " AT(1, INSTANT "name: 'a'")));
	assert_events("", 0);
	assert_contains(report_text(""), "no snapshot has their clock");
}

TEST(legacy_phases_and_arguments)
{
	write_trace(
		ON(2, CLEARED DESCRIPTOR(0)),
		ON(2,
		   AT(1000, "name: 'whole' legacy_event { phase: 88 duration_us: 7 } "
			    "debug_annotations { name: 'size' dict_entries { name: 'w' "
			    "int_value: -3 } } debug_annotations { name: 'ok' bool_value: true }")),
		ON(2, AT(2000, "name: 'load' categories: 'net' legacy_event { phase: "
			       "98 global_id: 1 }")),
		ON(3, AT(2500, "name: 'load' categories: 'net' legacy_event { "
			       "phase: 101 global_id: 2 }")),
		ON(3, AT(3000, "name: 'load' categories: 'net' legacy_event { "
			       "phase: 101 global_id: 1 }")));
	assert_json(report_json(""), "slices",
		    "[{'name': 'whole', 'total_ns': 7000}, {'name': 'load', 'total_ns': 1000}]");
	assert_contains(dump_text(""), "duration_ns=7000 args.size.w=-3 args.ok=true\n");
}

/* Each event's name is its true time. Packets are dropped at random; none may be misread. */
TEST_LOOP(random_losses_never_misplace_an_event, 8)
{
	uint64_t seed = (uint64_t)_i;
	const char *trace = "";
	const char *expected = "";
	unsigned now = 1000, id = 0;
	int skipped = 0;
	bool is_known = false, follows_loss = false;

	for (int i = 0; i < 150; i++) {
		bool is_reset = test_random(&seed) % 6 == 0;
		unsigned delta = 1 + test_random(&seed) % 50;
		const char *body;

		now += delta;
		id = is_reset ? 0 : id + 1;
		if (is_reset && _i % 2)
			body = test_format(
				CLEARED
				"thread_descriptor { pid: 1 tid: 1 reference_timestamp_us: %u }",
				now);
		else if (is_reset)
			body = test_format(
				CLEARED
				"trace_packet_defaults { timestamp_clock_id: 64 } clock_snapshot { "
				"clocks { clock_id: 6 timestamp: %u000 } " CLOCK(
					64, 7, "is_incremental: true unit_multiplier_ns: 1000") "}",
				now);
		else
			body = test_format(
				NEEDS_STATE "interned_data { event_names { iid: %u name: '%u' } } "
					    "%s: %u %s" INSTANT "name_iid: %u }",
				id, now, _i % 2 ? "track_event { timestamp_delta_us" : "timestamp",
				delta, _i % 2 ? "" : "track_event { ", id);
		if (test_random(&seed) % 10 == 0) {
			follows_loss = true;
			continue;
		}
		trace = test_format("%s" ON(2, "%s%s"), trace, follows_loss ? AFTER_LOSS : "",
				    body);
		is_known = is_reset || (is_known && !follows_loss);
		follows_loss = false;
		if (!is_reset && is_known)
			expected = test_format("%s%u000:%u ", expected, now, now);
		skipped += !is_known;
	}
	write_trace(trace);
	assert_events(expected, skipped);
}
