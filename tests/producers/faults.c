/* Producers that misbehave. Each costs its own data, which is counted, and nobody else's. */
#include "tests/producers/client.h"

#include <sys/socket.h>

#include "base/cleanup.h"
#include "protos/wire.h"

static struct span with_field(struct span packet, uint32_t number, enum wire_type type)
{
	uint8_t *bytes = test_keep(malloc(packet.size + WIRE_MAX_TAG + 1));
	uint8_t *end = wire_put_tag(mempcpy(bytes, packet.data, packet.size), number, type);

	*end = type == WIRE_VARINT; /* the number 1, or no bytes */
	return span_of(bytes, end + 1 - bytes);
}

TEST(forged_packets_are_dropped)
{
	static const uint32_t numbers[] = {
		1, 3, 10, 33, 34, 35, 36, 50, 69, 79, 98, 124, 125, 133
	};
	struct recorder recorder = recorder_start(TRACETAP, OFFER(""));
	struct client *bad = client_join("bad\033[2J");

	client_write_value(bad, 1);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		client_write(bad, 0,
			     FRAGMENTS(with_field(value_packet(2, 0), numbers[i], WIRE_VARINT),
				       with_field(value_packet(2, 0), numbers[i], WIRE_BYTES)));
	/* A field left open would swallow the trusted ones that follow it. */
	client_write(bad, 0, FRAGMENTS(span_of_text("\xa2\x38\x09")));
	/* A perf_sample that is no message. */
	client_write(bad, 0, FRAGMENTS(span_of_text("\x92\x04\x01\xff"), value_packet(3, 0)));
	client_close(bad);

	const char *summary = finish_with_bystander(&recorder);
	assert_contains(summary, "'bad\\x1b[2J' were lost: its packets hold fields");
	assert_contains(summary, " 30 lost");
	ck_assert_str_eq(values_in(TRACE), "1 !3 99 ");
	ck_assert_uint_eq(stats_in(TRACE)->invalid_packets, 30);
}

TEST(kernel_events_come_only_from_a_producer_chosen_for_them)
{
	struct recorder recorder = recorder_start(
		TRACETAP,
		"data_sources { config { name: 'linux.ftrace' } producer_name_filter: 'guest' }");
	struct client *client = client_connect("guest");

	client_register(client, (DataSourceDescriptor){ .name = "linux.ftrace" });
	while (!client_command(client)->start_data_source)
		continue;
	client_write(client, 0,
		     FRAGMENTS(with_field(value_packet(1, 0), FIELD_TracePacket_ftrace_events,
					  WIRE_BYTES)));
	client_finish(client, &recorder);
	ck_assert_str_eq(values_in(TRACE), "1 ");
}

TEST(buffer_of_another_source_is_out_of_reach)
{
	struct recorder recorder = recorder_start(
		TRACETAP, "buffers { size_kb: 64 } buffers { size_kb: 64 }" OFFER(""));
	struct client *bad = client_join("bad");

	for (uint16_t writer = 1; writer <= 2; writer++)
		for (uint32_t buffer = 2; buffer < 1000; buffer *= 20) {
			bad->config = &(DataSourceConfig){ .target_buffer = buffer };
			client_commit(bad, client_fill(bad, (struct shm_chunk_header){ 0, writer },
						       FRAGMENTS(value_packet(1, 0))));
		}
	ck_assert_uint_eq(shm_page_load(&bad->shm, 0), 0);
	client_close(bad);
	finish_with_bystander(&recorder);
	ck_assert_str_eq(values_in(TRACE), "99 ");
	ck_assert_uint_eq(stats_in(TRACE)->chunks_discarded, 6);
}

TEST_LOOP(crash_in_the_middle_of_a_packet, 2)
{
	struct recorder recorder = recorder_start(TRACETAP, OFFER(""));
	struct client *bad = client_join("bad");
	struct span half = span_of(value_packet(3, 100).data, 50);

	client_write(bad, SHM_CONTINUES_ON_NEXT | (_i ? SHM_NEEDS_PATCHING : 0),
		     FRAGMENTS(value_packet(1, 0), value_packet(2, 0), half));
	client_fill(bad, (struct shm_chunk_header){ 1, 1, 0, SHM_CONTINUES_FROM_PREVIOUS },
		    FRAGMENTS(half));
	client_close(bad);

	const char *summary = finish_with_bystander(&recorder);
	assert_contains(summary, "'bad' were lost: parts of what it wrote never arrived");
	assert_contains(summary, " 1 lost");
	ck_assert_str_eq(values_in(TRACE), "1 2 99 ");
}

TEST(missing_chunk_is_marked_and_later_ones_arrive)
{
	struct recorder recorder = recorder_start(TRACETAP, OFFER(""));
	struct client *bad = client_join("bad");

	client_write_value(bad, 1);
	bad->next_chunk_id++;
	client_write_value(bad, 3);
	assert_contains(client_finish(bad, &recorder), " 1 lost");
	ck_assert_str_eq(values_in(TRACE), "1 !3 ");
}

TEST(silent_producer_is_scraped_and_waited_for_once)
{
	struct recorder recorder = recorder_start(
		TRACETAP, OFFER("") "flush_timeout_ms: 2000 data_source_stop_timeout_ms: 1000000");
	struct client *bad = client_join("bad");

	client_fill(bad, (struct shm_chunk_header){ .writer_id = 1 },
		    FRAGMENTS(value_packet(1, 0), value_packet(2, 0)));
	for (int take = 0; take < 3; take++) {
		shell_ok("tracetap snapshot -o snapshot");
		ck_assert_str_eq(values_in("snapshot"), "1 ");
	}
	CLIENT_EXPECT(bad, flush);
	ck_assert(!client_has_command(bad));
	assert_contains(finish_with_bystander(&recorder),
			"'bad' did not answer a flush within flush_timeout_ms");
}

TEST_LOOP(missed_flushes_are_counted_as_failed, 2)
{
	struct recorder recorder = recorder_start(TRACETAP, OFFER("") "flush_timeout_ms: 4000");
	struct client *slow = client_join("slow");

	/* It is waited for in the first, and left out of the second. */
	shell_ok("tracetap flush && tracetap flush");
	if (_i) {
		client_answer_flush(slow, CLIENT_EXPECT(slow, flush));
		client_has_command(slow);
		client_finish(slow, &recorder);
	} else {
		recorder_stop(&recorder);
	}

	const TraceStats *stats = stats_in(TRACE);
	ck_assert_uint_eq(stats->flushes_requested, 3);
	ck_assert_uint_eq(stats->flushes_failed, _i ? 2 : 3);
	ck_assert_int_eq(stats->final_flush_outcome,
			 _i ? TRACE_STATS__FINAL_FLUSH_OUTCOME__FINAL_FLUSH_SUCCEEDED
			    : TRACE_STATS__FINAL_FLUSH_OUTCOME__FINAL_FLUSH_FAILED);
}

TEST(producer_that_never_stops_is_left_behind)
{
	struct recorder recorder =
		recorder_start(TRACETAP, OFFER("") "data_source_stop_timeout_ms: 1000");
	struct client *bad = client_join("bad");

	client_write_value(bad, 1);
	kill(recorder.service, SIGTERM);
	client_answer_flush(bad, CLIENT_EXPECT(bad, flush));
	assert_contains(actor_finish(&recorder.job),
			"'bad' did not stop within data_source_stop_timeout_ms");
	ck_assert_str_eq(values_in(TRACE), "1 ");
}

TEST(idle_connections_and_half_frames_delay_nothing)
{
	struct recorder recorder = recorder_start(
		TRACETAP,
		OFFER("") "flush_timeout_ms: 1000000 data_source_stop_timeout_ms: 1000000");

	socket_connect_as(geteuid());
	ck_assert_int_eq(write(socket_connect_as(geteuid()), "\x10\0\0\0abc", 7), 7);
	assert_lacks(finish_with_bystander(&recorder), "warning");
}

TEST_LOOP(oversized_frame_or_unread_replies_end_the_connection, 2)
{
	struct recorder recorder = recorder_start(TRACETAP, OFFER(""));
	struct client *bad = client_join("bad");

	client_write_value(bad, 1);
	if (_i)
		ck_assert_int_eq(write(bad->fd, "\0\0\2\0", 4), 4);
	else
		while (client_post(bad, "Sync", NULL, false))
			continue;
	client_serve(bad);
	assert_contains(finish_with_bystander(&recorder), "'bad' was disconnected");
	ck_assert_str_eq(values_in(TRACE), "1 99 ");
}

TEST(endless_requests_do_not_hold_up_the_rest)
{
	struct recorder recorder = recorder_start(TRACETAP, OFFER(""));
	struct client *bad = client_connect("bad");

	if (fork() == 0) {
		while (client_post(bad, "Sync", NULL, true))
			continue;
		_exit(0);
	}
	finish_with_bystander(&recorder);
}

static void scribble(struct client *bad, uint64_t *seed)
{
	for (uint32_t page = 0; page < shm_page_count(&bad->shm); page++) {
		uint8_t *bytes = (uint8_t *)shm_page_word(&bad->shm, page);
		uint8_t mask = test_random(seed) % 2 ? 0xff : 0x0f;

		for (size_t at = 0; at < bad->shm.page_size; at++)
			bytes[at] = test_random(seed) & mask;
		/* Often enough of a header to get as far as the packets. */
		if (page % 4) {
			struct shm_chunk chunk = { .start = bytes + SHM_PAGE_HEADER_SIZE };

			*shm_page_word(&bad->shm, page) = SHM_1_CHUNK << SHM_LAYOUT_SHIFT | 3;
			shm_chunk_set_header(&chunk, (struct shm_chunk_header){
							     bad->next_chunk_id++, 1,
							     test_random(seed) % 200, page % 8 });
		}
	}
}

TEST_LOOP(nonsense_in_shared_memory, 3)
{
	struct recorder recorder = recorder_start(TRACETAP, OFFER(""));
	struct client *bad = client_join("bad");
	uint64_t seed = _i;

	for (int round = 0; round < 4; round++) {
		scribble(bad, &seed);
		for (uint32_t page = 0; page < shm_page_count(&bad->shm) + 2; page++)
			client_commit(bad, (struct shm_chunk){ .page = page,
							       .index = page % 4 ? 0 : page % 16 });
	}
	scribble(bad, &seed);
	client_close(bad);
	assert_contains(finish_with_bystander(&recorder),
			"'bad' were lost: what it wrote is malformed");
	ck_assert_uint_gt(stats_in(TRACE)->buffer_stats[0]->abi_violations, 0);
	ck_assert_str_eq(trace_query(TRACE, "select 1"), "1\n");
}
