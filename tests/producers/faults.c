/* Producers that misbehave. Each costs its own data, which is counted, and nobody else's. */
#include "tests/producers/client.h"

#include <sys/resource.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "protos/wire.h"

static struct client *join_as(uid_t uid, char *name)
{
	InitializeConnectionRequest request = INITIALIZE_CONNECTION_REQUEST__INIT;
	struct client *client = client_bind(socket_connect_as(uid));

	ck_assert_ptr_nonnull(client);
	request.producer_name = name;
	client_initialize(client, &request, -1);
	client_start(client);
	return client;
}

/* A good producer can still join and write 99, and the recording ends well. */
static const char *finish_with_bystander(struct recorder *recorder)
{
	struct client *good = client_join("good");

	client_write_value(good, 99);

	const char *summary = client_finish(good, recorder);
	assert_lacks(summary, "'good'");
	assert_contains(test_format(" %s", values_in(TRACE)), " 99 ");
	return summary;
}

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

static void flood(struct client *bad, size_t bytes)
{
	struct span packet = value_packet(1, 4000);

	for (size_t sent = 0; sent < bytes; sent += packet.size)
		client_write(bad, 0, FRAGMENTS(packet));
}

TEST(flood_leaves_room_in_a_discarding_buffer)
{
	struct recorder recorder =
		recorder_start(TRACETAP, "buffers { size_kb: 512 fill_policy: DISCARD }" OFFER(""));
	struct client *early = client_join("early");

	for (int i = 0; i < 2; i++) {
		struct client *bad = client_join("bad");

		flood(bad, MIB);
		client_close(bad);
	}
	client_write_value(early, 98);
	client_close(early);
	assert_contains(finish_with_bystander(&recorder), "'bad' were lost: it took most of");
	assert_contains(values_in(TRACE), " 98 99 ");
}

/* The bystanders: a built-in source, a program that has gone, and one that stays. */
TEST_LOOP(flood_of_a_ring_overwrites_only_the_flood, 2)
{
	struct recorder recorder = recorder_start(
		TRACETAP,
		"buffers { size_kb: 64 } data_sources { config { name: 'tracetap.test' for_testing "
		"{ message_count: 1 send_batch_on_register: true } } }" OFFER(""));
	struct client *gone = client_join("gone");
	struct client *staying = client_join("staying");

	client_write_value(gone, 97);
	client_close(gone);
	client_write_value(staying, 98);
	/* One flooder, or one after another. */
	for (int i = 0; i < (_i ? 12 : 1); i++) {
		struct client *bad = client_join("bad");

		flood(bad, _i ? 100 * KIB : MIB);
		client_close(bad);
	}

	struct job snapshot = job_start("tracetap snapshot -o snapshot");
	client_answer_flush(staying, CLIENT_EXPECT(staying, flush));
	actor_finish(&snapshot);

	const char *summary = client_finish(staying, &recorder);
	assert_contains(summary, "'bad' wrote more than its share of ring buffer 0");
	ck_assert_uint_eq(count_in(summary, "its share"), 1);
	for (int file = 0; file < 2; file++) {
		const char *values = test_format(" %s", values_in(file ? TRACE : "snapshot"));

		assert_contains(values, " 16807 ");
		assert_contains(values, " 97 ");
		assert_contains(values, " 98 ");
		ck_assert_uint_ge(count_in(values, " 1"), 12);
	}
	ck_assert_uint_gt(stats_in(TRACE)->buffer_stats[0]->bytes_overwritten, 900 * KIB);
	ck_assert_uint_le(stats_in(TRACE)->buffer_stats[0]->bytes_read, 64 * KIB);
}

TEST(sole_producer_may_fill_a_ring)
{
	struct recorder recorder = recorder_start(TRACETAP, "buffers { size_kb: 512 }" OFFER(""));
	struct client *client = client_join("app");

	flood(client, 2 * MIB);
	assert_lacks(client_finish(client, &recorder), "'app'");
	ck_assert_uint_gt(stats_in(TRACE)->buffer_stats[0]->bytes_read, 440 * KIB);
}

/* One that nearly fills it, and one that would close it by not fitting. */
TEST_LOOP(one_huge_packet_leaves_room_in_a_discarding_buffer, 2)
{
	struct recorder recorder =
		recorder_start(TRACETAP, "buffers { size_kb: 16 fill_policy: DISCARD }" OFFER(""));
	struct client *good = client_join("good");
	struct client *bad = client_join("bad");
	struct span rest = value_packet(1, _i ? 20000 : 16000);

	for (uint8_t flags = 0; rest.size; flags = SHM_CONTINUES_FROM_PREVIOUS) {
		struct span part = span_of(rest.data, MIN(rest.size, 4000));

		rest = span_of(rest.data + part.size, rest.size - part.size);
		client_write(bad, flags | (rest.size ? SHM_CONTINUES_ON_NEXT : 0), FRAGMENTS(part));
	}
	client_close(bad);
	client_write(good, 0, FRAGMENTS(value_packet(99, 2000)));
	assert_contains(client_finish(good, &recorder), "'bad' were lost: it took most of");
	ck_assert_str_eq(values_in(TRACE), "99 ");
}

TEST(writing_to_a_second_buffer_is_no_way_around_a_share)
{
	struct recorder recorder = recorder_start(
		TRACETAP, "buffers { size_kb: 128 fill_policy: DISCARD } buffers { size_kb: 128 "
			  "fill_policy: DISCARD } data_sources { config { name: 'second' "
			  "target_buffer: 1 } }" OFFER(""));
	struct client *good = client_join("good");
	struct client *bad = client_join("bad");
	const DataSourceConfig *first = bad->config;

	client_register(bad, (DataSourceDescriptor){ .name = "second" });
	CLIENT_EXPECT(bad, setup_data_source);

	const DataSourceConfig *second = bad->config;
	for (uint32_t id = 0; id < 40; id++) {
		bad->config = second;
		client_commit(bad, client_fill(bad, (struct shm_chunk_header){ id, 2 },
					       FRAGMENTS(value_packet(2, 0))));
		bad->config = first;
		flood(bad, 1);
	}
	client_close(bad);
	client_write_value(good, 99);
	assert_contains(client_finish(good, &recorder), "'bad' were lost: it took most of");
	assert_contains(values_in(TRACE), " 99 ");
}

TEST(sole_producer_may_fill_a_discarding_buffer)
{
	struct recorder recorder =
		recorder_start(TRACETAP, "buffers { size_kb: 512 fill_policy: DISCARD }" OFFER(""));
	struct client *client = client_join("app");

	client_connect("has no source to supply");
	flood(client, MIB);
	assert_lacks(client_finish(client, &recorder), "'app'");
	ck_assert_uint_gt(stats_in(TRACE)->buffer_stats[0]->bytes_written, 500 * KIB);
}

TEST(flood_leaves_room_while_the_output_lags)
{
	shell_ok("mkfifo pipe");

	struct job reader =
		job_start("sh -c 'until [ -e go ]; do sleep 0.05; done; cat' <pipe >" TRACE);
	struct recorder recorder = recorder_start_to(
		TRACETAP, "buffers { size_kb: 512 } write_into_file: true" OFFER(""), "- >pipe");
	struct client *bad = client_join("bad");
	struct client *good = client_join("good");

	flood(bad, 4 * MIB);
	client_close(bad);
	client_write_value(good, 99);
	touch("go");
	assert_contains(client_finish(good, &recorder), "'bad' were lost: it took most of");
	actor_finish(&reader);
	assert_contains(values_in(TRACE), " 99 ");
}

TEST(endless_packet_is_given_up)
{
	struct recorder recorder = recorder_start(
		TRACETAP, OFFER("") "producers { producer_name: 'bad' page_size_kb: 32 }");
	struct client *bad = client_join("bad");
	struct span part = value_packet(1, 32000);

	client_write(bad, SHM_CONTINUES_ON_NEXT | SHM_NEEDS_PATCHING, FRAGMENTS(part));
	for (size_t sent = 0; sent < 40 * MIB; sent += part.size)
		client_write(bad, SHM_CONTINUES_FROM_PREVIOUS | SHM_CONTINUES_ON_NEXT,
			     FRAGMENTS(part));
	client_write(bad, SHM_CONTINUES_FROM_PREVIOUS, FRAGMENTS(part, value_packet(2, 0)));

	struct job snapshot = job_start("tracetap snapshot -o snapshot");
	client_answer_flush(bad, CLIENT_EXPECT(bad, flush));
	actor_finish(&snapshot);
	ck_assert_str_eq(values_in("snapshot"), "!2 ");
	assert_contains(client_finish(bad, &recorder), " 1 lost");
}

TEST(connections_are_bounded_for_each_user)
{
	struct rlimit files = { 256, 256 };
	int accepted = 0;

	ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &files), 0);

	struct recorder recorder = recorder_start(TRACETAP, OFFER(""));
	struct client *first = client_bind(socket_connect_as(NOBODY));
	while (client_bind(socket_connect_as(NOBODY)))
		accepted++;
	ck_assert_int_eq(accepted + 1, 64);
	client_close(first);
	test_wait_until(client_bind(socket_connect_as(NOBODY)));
	assert_contains(finish_with_bystander(&recorder), "user 65534 are not recorded");
}

TEST(memory_is_bounded_for_each_user)
{
	struct recorder recorder = recorder_start(
		TRACETAP, OFFER("") "producers { producer_name: 'big' shm_size_kb: 32768 "
				    "page_size_kb: 32 }");
	InitializeConnectionRequest request = INITIALIZE_CONNECTION_REQUEST__INIT;
	struct client *clients[7];

	for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
		clients[i] = join_as(NOBODY, "big");

	struct client *refused = client_bind(socket_connect_as(NOBODY));
	request.producer_name = "big";
	client_initialize(refused, &request, -1);
	client_register(refused, (DataSourceDescriptor){ .name = SOURCE });
	ck_assert(!client_has_command(refused));
	client_close(join_as(NOBODY - 1, "big"));
	for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
		client_close(clients[i]);
	assert_contains(finish_with_bystander(&recorder), "one user may hold at most 256");
}

TEST(warnings_about_programs_are_bounded)
{
	struct recorder recorder = recorder_start(TRACETAP, OFFER(""));

	for (int i = 0; i < 60; i++) {
		struct client *bad = client_join(test_format("bad%d", i));

		client_write(bad, 0, FRAGMENTS(span_of_text("\xff")));
		client_close(bad);
	}

	const char *summary = finish_with_bystander(&recorder);
	ck_assert_uint_eq(count_in(summary, "is malformed"), 50);
	assert_contains(summary, "further warnings about programs are left out");
	assert_contains(summary, " 60 lost");
}
