/* Producers that take too much: of a buffer, of memory, of connections or of the warnings. */
#include "tests/producers/client.h"

#include <sys/resource.h>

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
