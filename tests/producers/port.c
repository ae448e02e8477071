/* The ProducerPort, as a producer that keeps the rules sees it. */
#include "tests/producers/client.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/cleanup.h"

TEST(lists_every_method_and_refuses_calls_out_of_turn)
{
	struct recorder recorder = recorder_start(TRACETAP, OFFER(""));
	struct client *client = client_bind(socket_connect_as(geteuid()));
	InitializeConnectionRequest request = INITIALIZE_CONNECTION_REQUEST__INIT;
	const char *names = "";

	for (size_t i = 0; i < client->service->n_methods; i++)
		names = test_format("%s%s ", names, client->service->methods[i]->name);
	ck_assert_str_eq(names, "InitializeConnection RegisterDataSource UnregisterDataSource "
				"CommitData GetAsyncCommand RegisterTraceWriter "
				"UnregisterTraceWriter NotifyDataSourceStarted "
				"NotifyDataSourceStopped ActivateTriggers Sync UpdateDataSource ");
	ck_assert(!client_call(client, "Sync", NULL)->success);
	ck_assert(client_initialize(client, &request, -1)->direct_smb_patching_supported);
	ck_assert(!client_call(client, "InitializeConnection", &request)->success);
	ck_assert(!client_call(client, "NoSuchMethod", NULL)->success);
	for (size_t i = 0; i < client->service->n_methods; i++) {
		const char *name = client->service->methods[i]->name;

		if (strcmp(name, "InitializeConnection") == 0 ||
		    strcmp(name, "GetAsyncCommand") == 0)
			continue;
		/* A reply to the first would be taken for the second's, and fail the call. */
		client_post(client, name, NULL, true);
		ck_assert_msg(client_call(client, name, NULL)->success, "%s failed", name);
	}
	client_finish(client, &recorder);
}

TEST(frames_may_be_empty_or_arrive_a_byte_at_a_time)
{
	static const char frames[] = "\0\0\0\0\1\0\0\0\xff"
				     "\x09\0\0\0\x10\x07\x1a\x05\x0a\x03"
				     "Who";
	static const char refusal[] = "\x06\0\0\0\x10\x07\x22\x02\x08\x00";
	struct recorder recorder = recorder_start(TRACETAP, OFFER(""));
	AUTO_FD int fd = socket_connect_as(geteuid());
	char reply[sizeof(refusal) - 1];

	for (size_t i = 0; i < sizeof(frames) - 1; i++) {
		ck_assert_int_eq(write(fd, &frames[i], 1), 1);
		usleep(1000);
	}
	ck_assert_int_eq(recv(fd, reply, sizeof(reply), MSG_WAITALL), sizeof(reply));
	ck_assert_mem_eq(reply, refusal, sizeof(reply));
	recorder_stop(&recorder);
}

TEST(packets_get_trusted_fields)
{
	struct recorder recorder = recorder_start(TRACETAP, OFFER(""));
	struct client *first = client_join("first");
	struct client *second = client_bind(socket_connect_as(geteuid() ?: NOBODY));
	uint32_t ids[4] = { 0 };

	client_initialize(second, &(InitializeConnectionRequest)INITIALIZE_CONNECTION_REQUEST__INIT,
			  -1);
	client_start(second);
	client_write_value(first, 0);
	client_write_value(second, 1);
	/* A writer need not be registered. */
	client_commit(first, client_fill(first, (struct shm_chunk_header){ .writer_id = 2 },
					 FRAGMENTS(value_packet(2, 0))));
	client_write_value(first, 3);
	client_close(second);
	assert_contains(client_finish(first, &recorder), " 0 lost");
	assert_contains(values_in(TRACE), "0 2 3 ");

	struct trace_file *trace = trace_load(TRACE);
	TRACE_FOR_EACH(packet, trace) {
		if (!packet->for_testing)
			continue;
		uint32_t value = packet->for_testing->seq_value;
		ck_assert_int_eq(packet->trusted_uid, value == 1 ? geteuid() ?: NOBODY : geteuid());
		ck_assert_int_eq(packet->trusted_pid, getpid());
		ck_assert_uint_ge(ids[value] = packet->trusted_packet_sequence_id, 2);
	}
	ck_assert(ids[0] == ids[3] && ids[0] != ids[1] && ids[0] != ids[2] && ids[1] != ids[2]);
	ck_assert_uint_eq(stats_in(TRACE)->producers_seen, 2);
}

TEST(packet_larger_than_the_memory_is_joined_and_patched)
{
	struct recorder recorder = recorder_start(TRACETAP, OFFER(""));
	struct client *client = client_join("app");
	struct span whole = value_packet(2, MIB);
	const size_t part = 4000;
	uint8_t *start = test_keep(calloc(1, part));

	/* The first four bytes are withheld, as a nested message's length would be. */
	memcpy(start + 4, whole.data + 4, part - 4);
	client_write(client, SHM_CONTINUES_ON_NEXT | SHM_NEEDS_PATCHING,
		     FRAGMENTS(value_packet(1, 0), span_of(start, part)));
	size_t at = part;
	for (; whole.size - at > part; at += part)
		client_write(client, SHM_CONTINUES_FROM_PREVIOUS | SHM_CONTINUES_ON_NEXT,
			     FRAGMENTS(span_of(whole.data + at, part)));
	client_write(client, SHM_CONTINUES_FROM_PREVIOUS,
		     FRAGMENTS(span_of(whole.data + at, whole.size - at), value_packet(3, 0)));

	CommitDataRequest__ChunkToPatch__Patch patch =
		COMMIT_DATA_REQUEST__CHUNK_TO_PATCH__PATCH__INIT;
	CommitDataRequest__ChunkToPatch chunk = COMMIT_DATA_REQUEST__CHUNK_TO_PATCH__INIT;
	CommitDataRequest request = COMMIT_DATA_REQUEST__INIT;
	PROTO_SET(&patch, offset, 2 * (size_t)SHM_MAX_LENGTH_SIZE + value_packet(1, 0).size);
	PROTO_SET(&patch, data, ((ProtobufCBinaryData){ 4, (uint8_t *)whole.data }));
	PROTO_SET(&chunk, writer_id, 1);
	chunk.patches = &(CommitDataRequest__ChunkToPatch__Patch *){ &patch };
	chunk.n_patches = 1;
	request.chunks_to_patch = &(CommitDataRequest__ChunkToPatch *){ &chunk };
	request.n_chunks_to_patch = 1;
	client_call(client, "CommitData", &request);
	assert_contains(client_finish(client, &recorder), " 0 lost");
	ck_assert_str_eq(values_in(TRACE), "1 2 3 ");
}

TEST_LOOP(open_chunk_is_scraped_once_unless_the_producer_objects, 2)
{
	struct recorder recorder = recorder_start(TRACETAP, OFFER(""));
	struct client *client = client_bind(socket_connect_as(geteuid()));
	InitializeConnectionRequest request = INITIALIZE_CONNECTION_REQUEST__INIT;

	PROTO_SET(&request, smb_scraping_mode, _i ? 2 : 0);
	client_initialize(client, &request, -1);
	client_start(client);

	struct shm_chunk chunk =
		client_fill(client, (struct shm_chunk_header){ .writer_id = 1 },
			    FRAGMENTS(value_packet(1, 0), value_packet(2, 0), value_packet(3, 0)));
	for (int take = 0; take < 2; take++) {
		struct job snapshot = job_start("tracetap snapshot -o snapshot");

		client_answer_flush(client, CLIENT_EXPECT(client, flush));
		actor_finish(&snapshot);
		ck_assert_str_eq(values_in("snapshot"), _i ? "" : "1 2 ");
	}
	client_commit(client, chunk);
	assert_contains(client_finish(client, &recorder), " 0 lost");
	ck_assert_str_eq(values_in(TRACE), "1 2 3 ");
}

static struct shm own_memory(int fd, bool is_sealed)
{
	struct shm shm = { .size = 64 * KIB, .page_size = 8 * KIB };

	ck_assert_int_eq(ftruncate(fd, shm.size), 0);
	if (is_sealed)
		fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL);
	shm.base = mmap(NULL, shm.size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	return shm;
}

TEST_LOOP(own_memory_is_adopted_if_sealed, 2)
{
	struct recorder recorder = recorder_start(TRACETAP, OFFER(""));
	struct client *client = client_bind(socket_connect_as(geteuid()));
	InitializeConnectionRequest request = INITIALIZE_CONNECTION_REQUEST__INIT;
	AUTO_FD int fd = memfd_create("own", MFD_ALLOW_SEALING);
	struct shm shm = own_memory(fd, _i);

	PROTO_SET(&request, producer_provided_shmem, true);
	PROTO_SET(&request, shared_memory_page_size_hint_bytes, shm.page_size);
	ck_assert_int_eq(client_initialize(client, &request, fd)->using_shmem_provided_by_producer,
			 _i);
	if (_i)
		client->shm = shm;
	client_start(client);
	ck_assert_uint_eq(client->shm.page_size, shm.page_size);
	ck_assert_int_eq(ftruncate(_i ? fd : client->received_fd, 0), -1);
	client_write_value(client, 7);
	client_finish(client, &recorder);
	ck_assert_str_eq(values_in(TRACE), "7 ");
}

static void expect_flush(struct client *client, const char *command, uint64_t flags)
{
	struct job job = job_start("%s", command);
	const GetAsyncCommandResponse *asked = CLIENT_EXPECT(client, flush);

	ck_assert_uint_eq(asked->flush->flags, flags);
	ck_assert_uint_eq(asked->flush->n_data_source_ids, 1);
	ck_assert_uint_eq(asked->flush->data_source_ids[0], client->instance);
	client_write_value(client, flags);
	client_answer_flush(client, asked);
	if (strstr(command, "stop"))
		client_serve(client);
	actor_finish(&job);
}

TEST(flushes_say_who_asked_and_why)
{
	struct recorder recorder = recorder_start(TRACETAP, OFFER("") "bugreport_score: 1");
	struct client *client = client_join("app");

	expect_flush(client, "tracetap flush", 0x24);
	expect_flush(client, "tracetap snapshot -o snapshot", 0x23);
	ck_assert_str_eq(values_in("snapshot"), "36 35 ");
	expect_flush(client,
		     test_format("tracetap --clone %d --clone-for-bugreport -o report",
				 recorder.service),
		     0x123);
	expect_flush(client, "tracetap stop", 0x22);
	actor_finish(&recorder.job);
	ck_assert_str_eq(values_in(TRACE), "36 35 291 34 ");
}

TEST(periodic_and_final_flushes_are_the_services)
{
	struct recorder recorder = recorder_start(
		TRACETAP,
		OFFER("") "flush_period_ms: 100 trigger_config { trigger_mode: "
			  "STOP_TRACING trigger_timeout_ms: 100000 triggers { name: 'end' "
			  "producer_name_regex: 'a.p' } }");
	struct client *client = client_join("app");
	struct client *stranger = client_connect("apple");
	ActivateTriggersRequest trigger = ACTIVATE_TRIGGERS_REQUEST__INIT;
	uint64_t last_id = 0;

	trigger.trigger_names = (char *[]){ "unknown", "end" };
	trigger.n_trigger_names = 2;
	client_call(stranger, "ActivateTriggers", &trigger);
	for (int count = 1;; count++) {
		const GetAsyncCommandResponse *asked = CLIENT_EXPECT(client, flush);

		ck_assert_uint_gt(asked->flush->request_id, last_id);
		last_id = asked->flush->request_id;
		if (count == 3)
			client_call(client, "ActivateTriggers", &trigger);
		client_answer_flush(client, asked);
		if (count > 3 && asked->flush->flags == 0x12)
			break;
		ck_assert_uint_eq(asked->flush->flags, 0x11);
	}
	client_serve(client);
	actor_finish(&recorder.job);

	struct trace_file *trace = trace_load(TRACE);
	const char *fired = "";
	TRACE_FOR_EACH(packet, trace)
		if (packet->trigger)
			fired = test_format("%s%s/%s ", fired, packet->trigger->producer_name,
					    packet->trigger->trigger_name);
	ck_assert_str_eq(fired, "app/end ");
}

TEST(flushes_and_clears_go_only_to_sources_that_take_them)
{
	struct recorder recorder = recorder_start(
		TRACETAP, OFFER("") "incremental_state_config { clear_period_ms: 100 }");
	struct client *plain = client_connect("plain");

	client_register(plain, (DataSourceDescriptor){ .name = SOURCE, .no_flush = true });
	while (!client_command(plain)->start_data_source)
		continue;

	struct client *client = client_join("app");
	const GetAsyncCommandResponse *clear = CLIENT_EXPECT(client, clear_incremental_state);
	ck_assert_uint_eq(clear->clear_incremental_state->data_source_ids[0], client->instance);
	client_finish(client, &recorder);
	CLIENT_EXPECT(plain, stop_data_source);
	ck_assert_ptr_null(client_command(plain));
}

TEST(stop_waits_for_the_last_commit)
{
	struct recorder recorder =
		recorder_start(TRACETAP, OFFER("") "data_source_stop_timeout_ms: 60000");
	struct client *client = client_join("app");

	kill(recorder.service, SIGTERM);
	client_answer_flush(client, CLIENT_EXPECT(client, flush));
	ck_assert_uint_eq(CLIENT_EXPECT(client, stop_data_source)->stop_data_source->instance_id,
			  client->instance);
	usleep(100000);
	client_write_value(client, 1);
	client_notify(client, "NotifyDataSourceStopped", client->instance);
	assert_lacks(actor_finish(&recorder.job), "warning");
	ck_assert_str_eq(values_in(TRACE), "1 ");
}

TEST(source_is_stopped_when_unregistered_and_may_come_back)
{
	struct recorder recorder = recorder_start(TRACETAP, OFFER(""));
	struct client *client = client_join("app");
	UnregisterDataSourceRequest request = UNREGISTER_DATA_SOURCE_REQUEST__INIT;
	uint64_t first = client->instance;

	request.data_source_name = SOURCE;
	client_call(client, "UnregisterDataSource", &request);
	CLIENT_EXPECT(client, stop_data_source);
	client_register(client, (DataSourceDescriptor){ .name = SOURCE, .id = 5 });
	CLIENT_EXPECT(client, setup_data_source);
	CLIENT_EXPECT(client, start_data_source);
	ck_assert_uint_ne(client->instance, first);
	client_register(client, (DataSourceDescriptor){ .name = SOURCE, .id = 5 });
	client_register(client, (DataSourceDescriptor){ .name = "another.source" });
	ck_assert(!client_has_command(client));
	client_finish(client, &recorder);
}

TEST(start_trigger_starts_what_was_set_up)
{
	ActivateTriggersRequest trigger = ACTIVATE_TRIGGERS_REQUEST__INIT;
	struct recorder recorder = recorder_launch(
		OFFER("") "trigger_config { trigger_mode: START_TRACING trigger_timeout_ms: 100000 "
			  "triggers { name: 'go' stop_delay_ms: 100000 } }",
		"");
	struct client *client = client_connect("app");

	client_register(client, (DataSourceDescriptor){ .name = SOURCE });
	CLIENT_EXPECT(client, setup_tracing);
	CLIENT_EXPECT(client, setup_data_source);
	ck_assert(!client_has_command(client));
	trigger.trigger_names = (char *[]){ "go" };
	trigger.n_trigger_names = 1;
	client_call(client, "ActivateTriggers", &trigger);
	CLIENT_EXPECT(client, start_data_source);
	client_write_value(client, 1);
	client_finish(client, &recorder);
	ck_assert_str_eq(values_in(TRACE), "1 ");
}
