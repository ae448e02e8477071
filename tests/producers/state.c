/* Sequences whose names, tracks and delta times were declared in packets that a ring has lost. */
#include "tests/producers/client.h"

#include "base/clock.h"

#define EVENTS 3000
#define NAMES 5
#define STEP_US 7
#define OWN_CLOCK 64
#define TID 4242

static struct span packed(const TracePacket *packet)
{
	uint8_t *bytes = test_keep(malloc(trace_packet__get_packed_size(packet)));

	return span_of(bytes, trace_packet__pack(packet, bytes));
}

static ThreadDescriptor thread_descriptor(void)
{
	ThreadDescriptor thread = THREAD_DESCRIPTOR__INIT;

	PROTO_SET(&thread, pid, TID);
	PROTO_SET(&thread, tid, TID);
	thread.thread_name = "worker";
	return thread;
}

/* As Perfetto's SDK begins a sequence: a default track, and a clock that counts in deltas. */
static void begin_with_clock(struct client *client, uint64_t start_us)
{
	ClockSnapshot__Clock clocks[2] = { CLOCK_SNAPSHOT__CLOCK__INIT,
					   CLOCK_SNAPSHOT__CLOCK__INIT };
	ClockSnapshot snapshot = CLOCK_SNAPSHOT__INIT;
	TrackEventDefaults event_defaults = TRACK_EVENT_DEFAULTS__INIT;
	TracePacketDefaults defaults = TRACE_PACKET_DEFAULTS__INIT;
	ThreadDescriptor thread = thread_descriptor();
	TrackDescriptor track = TRACK_DESCRIPTOR__INIT;
	TracePacket first = TRACE_PACKET__INIT;
	TracePacket second = TRACE_PACKET__INIT;

	PROTO_SET(&clocks[0], clock_id, BUILTIN_CLOCK__BUILTIN_CLOCK_BOOTTIME);
	PROTO_SET(&clocks[0], timestamp, start_us * NS_PER_US);
	PROTO_SET(&clocks[1], clock_id, OWN_CLOCK);
	PROTO_SET(&clocks[1], timestamp, start_us);
	PROTO_SET(&clocks[1], is_incremental, true);
	PROTO_SET(&clocks[1], unit_multiplier_ns, NS_PER_US);
	snapshot.clocks = (ClockSnapshot__Clock *[]){ &clocks[0], &clocks[1] };
	snapshot.n_clocks = 2;
	PROTO_SET(&event_defaults, track_uuid, 77);
	PROTO_SET(&defaults, timestamp_clock_id, OWN_CLOCK);
	defaults.track_event_defaults = &event_defaults;
	PROTO_SET(&first, sequence_flags, 1);
	first.trace_packet_defaults = &defaults;
	first.clock_snapshot = &snapshot;
	PROTO_SET(&track, uuid, 77);
	track.thread = &thread;
	second.track_descriptor = &track;
	client_write(client, 0, FRAGMENTS(packed(&first), packed(&second)));
}

/* As its first versions did: a thread descriptor, which the events' own deltas start from. */
static void begin_with_reference(struct client *client, uint64_t start_us)
{
	ThreadDescriptor thread = thread_descriptor();
	TracePacket packet = TRACE_PACKET__INIT;

	PROTO_SET(&thread, reference_timestamp_us, start_us);
	PROTO_SET(&packet, incremental_state_cleared, true);
	packet.thread_descriptor = &thread;
	client_write(client, 0, FRAGMENTS(packed(&packet)));
}

/* Its name follows from its number, which is also its argument. */
static struct span event_packet(int number, bool has_own_delta)
{
	EventName name = EVENT_NAME__INIT;
	InternedData interned = INTERNED_DATA__INIT;
	DebugAnnotation argument = DEBUG_ANNOTATION__INIT;
	TrackEvent event = TRACK_EVENT__INIT;
	TracePacket packet = TRACE_PACKET__INIT;

	PROTO_SET(&name, iid, 1 + number % NAMES);
	name.name = test_format("name%d", number % NAMES);
	interned.event_names = &(EventName *){ &name };
	interned.n_event_names = 1;
	argument.name = "number";
	PROTO_SET(&argument, int_value, number);
	PROTO_SET(&event, type, TRACK_EVENT__TYPE__TYPE_INSTANT);
	PROTO_SET(&event, name_iid, name.iid);
	event.debug_annotations = &(DebugAnnotation *){ &argument };
	event.n_debug_annotations = 1;
	if (has_own_delta)
		PROTO_SET(&event, timestamp_delta_us, STEP_US);
	else
		PROTO_SET(&packet, timestamp, STEP_US);
	PROTO_SET(&packet, sequence_flags, 2);
	packet.interned_data = number <= NAMES ? &interned : NULL;
	packet.track_event = &event;
	return packed(&packet);
}

TEST_LOOP(events_keep_their_names_and_times_in_a_wrapped_ring, 2)
{
	struct recorder recorder = recorder_start(TRACETAP, "buffers { size_kb: 16 }" OFFER(""));
	struct client *client = client_join("app");
	unsigned long long start_us = clock_boot_ns() / NS_PER_US;

	(_i ? begin_with_reference : begin_with_clock)(client, start_us);
	for (int number = 1; number < EVENTS; number += 3)
		client_write(client, 0,
			     FRAGMENTS(event_packet(number, _i), event_packet(number + 1, _i),
				       event_packet(number + 2, _i)));
	/* The state outlives the program too. */
	client_close(client);
	assert_contains(recorder_stop(&recorder), "wrapped");

	const char *last = shell_ok("tracetap dump --json " TRACE " | tail -n 1");
	assert_contains(last, "name0");
	assert_contains(last, "worker");
	if (!_i)
		assert_contains(last, test_format("%llu000", start_us + EVENTS * STEP_US));

	/* The oldest form counts by CLOCK_MONOTONIC, so only the spacing is compared. */
	assert_rows(
		test_format(
			"select count(*) between 200 and 1000, min(name = 'name' || (n %% %d)), "
			"count(distinct ts - n * %d), abs(max(ts) - %llu000) < %s, max(n), "
			"min(thread) from (select ts, s.name, t.name as thread, "
			"extract_arg(s.arg_set_id, 'debug.number') as n from slice s join "
			"thread_track k on s.track_id = k.id join thread t using (utid))",
			NAMES, STEP_US * 1000, start_us + EVENTS * STEP_US, _i ? "1e18" : "1"),
		"1,1,1,1,3000,worker");
	trace_assert_imports_cleanly(TRACE);
}

TEST(loss_makes_the_service_ask_for_a_clear)
{
	struct recorder recorder = recorder_start(TRACETAP, OFFER(""));
	struct client *client = client_join("app");

	begin_with_clock(client, clock_boot_ns() / NS_PER_US);
	client_write(
		client, 0,
		FRAGMENTS(event_packet(1, false), span_of_text("\xff"), event_packet(2, false)));
	CLIENT_EXPECT(client, clear_incremental_state);

	const char *summary = client_finish(client, &recorder);
	assert_contains(summary, "they rely on names and times that were lost before them");
	assert_contains(summary, " 2 lost");
}
