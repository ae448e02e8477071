/* The short way for plain events, against the reader that every other packet goes through. */
#include "producers/fast_path.h"

#include "tests/producers/client.h"

#define ROOM 512

static const struct trusted_fields stamp = { "\x18\x01", 2 };

/* A fragment as libtracetap writes it, around the fields of a TrackEvent. */
static struct span fragment_of(uint8_t *start, struct span event, uint64_t time)
{
	uint8_t *out =
		wire_put_bytes(start + 1, FIELD_TracePacket_track_event, event.data, event.size);

	out = wire_put_number(out, FIELD_TracePacket_timestamp, time);
	out = wire_put_number(out, FIELD_TracePacket_sequence_flags, SEQUENCE_NEEDS_STATE);
	wire_end(start + 1, out, 1);
	return span_of(start, out - start);
}

/* With just the slack that the fast path asks for, so that the sanitizer sees any read beyond. */
static bool passes(struct fast_path *fast_path, struct span fragment)
{
	uint8_t *copy = calloc(1, fragment.size + RUN_SLACK);
	struct span rest =
		span_of(memcpy(copy, fragment.data, fragment.size), fragment.size + RUN_SLACK);
	uint8_t out[ROOM];
	struct packet_run run = { &stamp, out, out, out + ROOM };
	size_t size = fragment.data[0];

	fast_path_fill_run(fast_path, &rest, 1, &run);
	if (run.events && (rest.data != copy + 1 + size || out[1] != size + stamp.size ||
			   run.end != out + 2 + out[1] || memcmp(out + 2, copy + 1, size) != 0 ||
			   memcmp(out + 2 + size, stamp.bytes, stamp.size) != 0))
		ck_abort_msg("the copy differs");
	free(copy);
	return run.events;
}

static bool event_passes(struct fast_path *fast_path, const char *event)
{
	uint8_t bytes[ROOM];

	return passes(fast_path, fragment_of(bytes, span_of_text(event), UINT64_C(1) << 50));
}

static void describe(struct fast_path *fast_path, const char *descriptor)
{
	fast_path_learn(fast_path, &(struct producer_packet){
					   .payload_field = FIELD_TracePacket_track_descriptor,
					   .payload = span_of_text(descriptor) });
}

TEST(a_track_is_folded_once_after_each_descriptor_and_sums_always)
{
	static const char counter[] = "\x48\x04\x58\x07\xf0\x01\x05";
	struct fast_path fast_path = { 0 };

	ck_assert(event_passes(&fast_path, "\x48\x01\x18\x01\x50\x81\x01"));
	ck_assert(!event_passes(&fast_path, "\x48\x01\x08\x05")); /* timestamp_delta_us */
	for (int i = 0; i < 2; i++) {
		describe(&fast_path, "\x08\x07");
		ck_assert(!event_passes(&fast_path, counter));
		ck_assert(event_passes(&fast_path, counter));
	}
	describe(&fast_path, "\x08\x07\x42\x02\x28\x01"); /* is_incremental */
	ck_assert(!event_passes(&fast_path, counter));
	ck_assert(!event_passes(&fast_path, counter));
}

static struct span random_event(uint8_t *start, uint64_t *seed)
{
	static const uint32_t numbers[] = { 1, 3, 9, 9, 10, 10, 11, 17, 30 };
	uint8_t *out = start;

	for (uint64_t count = test_random(seed) % 5; count; count--) {
		uint64_t value = test_random(seed) >> test_random(seed) % 64;

		if (count == 3)
			out = wire_put_fixed64(out, FIELD_TrackEvent_flow_ids, value);
		else if (count == 4)
			out = wire_put_bytes(out, FIELD_TrackEvent_debug_annotations, &value,
					     value % 8);
		else
			out = wire_put_number(out, numbers[test_random(seed) % ARRAY_SIZE(numbers)],
					      value);
	}
	return span_of(start, out - start);
}

TEST_LOOP(only_whole_events_without_state_pass, 4)
{
	struct fast_path fast_path = { .has_sums = _i % 2 };
	uint64_t seed = _i;
	int passed = 0;

	for (int i = 0; i < 50000; i++) {
		uint8_t event[ROOM];
		uint8_t bytes[ROOM] = { 0 };
		struct span fragment = fragment_of(bytes, random_event(event, &seed),
						   test_random(&seed) >> test_random(&seed) % 64);
		struct producer_packet packet;

		for (int damage = i % 3; damage; damage--)
			bytes[test_random(&seed) % fragment.size] = test_random(&seed);
		if (!passes(&fast_path, fragment))
			continue;
		passed++;
		if (!packet_read(&packet, span_of(bytes + 1, bytes[0])) ||
		    packet.has_other_fields || !packet_is_event(&packet) || !packet.needs_state ||
		    packet.clears_state || packet.follows_loss || packet.interned_data.size ||
		    packet.defaults.size || fast_path_learn(&fast_path, &packet))
			ck_abort_msg("packet %d is not plain", i);
	}
	ck_assert_int_gt(passed, 10000);
}

/* Such a packet has its trusted fields at the end. */
TEST_LOOP(events_of_libtracetap_go_in_runs, 3)
{
	static const char *const configs[] = { "", "buffers { size_kb: 8192 fill_policy: DISCARD }",
					       "write_into_file: true" };
	struct wire_field packet;
	size_t size;
	int plain = 0;

	recorder_run(TRACETAP, test_format("%s " TRACK_EVENTS, configs[_i]),
		     "sdk_actor slices=5000");

	const char *file = test_read_file(TRACE, &size);
	WIRE_FOR_EACH(packet, span_of(file, size))
		plain +=
			packet.bytes.size &&
			packet.bytes.data[0] == WIRE_TAG(FIELD_TracePacket_track_event, WIRE_BYTES);
	ck_assert_int_gt(plain, 9000);
	ck_assert_uint_eq(count_in(events_in(TRACE), "plain/slice "), 5000);
	ck_assert_uint_gt(stats_in(TRACE)->buffer_stats[0]->chunks_written, 10000);
	ck_assert_uint_lt(stats_in(TRACE)->buffer_stats[0]->chunks_written, 10020);
}
