/* `tracetap serve`, called as each of Perfetto's three clients calls it. */
#include "tests/serve/client.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "protos/wire.h"

static const TracingServiceState *query(struct consumer_client *consumer)
{
	const QueryServiceStateResponse *response = consumer_await_message(
		consumer, consumer_post(consumer, "QueryServiceState", NULL, -1),
		&query_service_state_response__descriptor);

	return response->service_state;
}

static const CloneSessionResponse *clone_by_name(struct consumer_client *consumer, char *name,
						 int fd)
{
	CloneSessionRequest request = CLONE_SESSION_REQUEST__INIT;

	request.unique_session_name = name;
	return consumer_await_message(consumer,
				      consumer_post(consumer, "CloneSession", &request, fd),
				      &clone_session_response__descriptor);
}

static bool call_with_key(struct consumer_client *consumer, const char *method, char *key)
{
	AttachRequest request = ATTACH_REQUEST__INIT;

	request.key = key;
	return consumer_call(consumer, method, &request);
}

static int create(const char *path)
{
	return open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
}

TEST(the_record_page_records_and_takes_a_snapshot)
{
	struct job service = service_start("");
	struct consumer_client *lasting = consumer_connect(geteuid());
	struct consumer_client *page = consumer_connect(geteuid());
	FlushRequest flush = FLUSH_REQUEST__INIT;

	assert_contains(query(lasting)->tracing_service_version, "tracetap");

	uint64_t held =
		consumer_enable(page, BUFFER MESSAGES(1000) "unique_session_name: 'page'", -1);
	test_wait_until(query(lasting)->num_sessions_started == 1);
	ck_assert_uint_eq(query(page)->tracing_sessions[0]->buffer_size_kb[0], 8192);
	assert_contains(shell_ok("tracetap list"), " page ");
	PROTO_SET(&flush, flags, 0x22);
	ck_assert(consumer_call(page, "Flush", &flush));

	const GetTraceStatsResponse *answer =
		consumer_await_message(page, consumer_post(page, "GetTraceStats", NULL, -1),
				       &get_trace_stats_response__descriptor);
	const TraceStats *stats = client_unpack(&trace_stats__descriptor, answer->trace_stats.data,
						answer->trace_stats.len);
	ck_assert_uint_eq(stats->buffer_stats[0]->buffer_size, 8 * MIB);
	ck_assert_uint_gt(stats->buffer_stats[0]->bytes_written, 1000);

	struct consumer_client *other = consumer_connect(geteuid());
	ck_assert(!clone_by_name(other, "nothing", -1)->success);
	ck_assert(clone_by_name(other, "page", -1)->uuid_lsb);
	consumer_read(other, "snapshot");
	ck_assert_uint_ge(messages_in("snapshot"), 1000);

	ck_assert(consumer_call(page, "DisableTracing", NULL));
	ck_assert_str_eq(consumer_await_end(page, held), "");
	ck_assert(consumer_call(page, "GetTraceStats", NULL));
	consumer_read(page, TRACE);
	ck_assert_uint_eq(messages_in(TRACE), messages_in("snapshot"));
	ck_assert_int_eq(query(lasting)->num_sessions, 0);
	assert_contains(recording_stop(&service), " 0 lost");
	ck_assert_int_eq(access(test_getenv(CONSUMER_SOCKET_VARIABLE), F_OK), -1);
	trace_assert_imports_cleanly(TRACE);
}

TEST(cancelling_frees_the_connection_for_another)
{
	struct job service = service_start("");
	struct consumer_client *page = consumer_connect(geteuid());
	uint64_t held = consumer_record(page, BUFFER MESSAGES(1), -1);

	assert_contains(consumer_await_end(page, consumer_enable(page, BUFFER MESSAGES(2), -1)),
			"has a recording already");
	ck_assert(consumer_call(page, "FreeBuffers", NULL));
	ck_assert_str_eq(consumer_await_end(page, held), "");
	assert_contains(consumer_await_end(page, consumer_enable(page, MESSAGES(2), -1)), "buffer");
	ck_assert_str_eq(
		consumer_await_end(page,
				   consumer_enable(page, BUFFER MESSAGES(3) "duration_ms: 50", -1)),
		"");
	consumer_read(page, TRACE);
	ck_assert_uint_eq(messages_in(TRACE), 3);
	recording_stop(&service);
}

TEST(packets_larger_than_a_frame_arrive_whole)
{
	struct job service = service_start("");
	struct consumer_client *consumer = consumer_connect(geteuid());
	uint64_t held = consumer_record(
		consumer,
		BUFFER MESSAGES(
			30000) "data_sources { config { name: 'tracetap.test' for_testing { "
			       "send_batch_on_register: true message_count: 5 message_size: 700000 "
			       "} } }",
		-1);

	test_wait_until(
		strstr(shell_ok("tracetap list --json; tracetap snapshot -o snapshot"), "pid") &&
		messages_in("snapshot") == 30005);
	consumer_call(consumer, "DisableTracing", NULL);
	consumer_await_end(consumer, held);
	consumer_read(consumer, TRACE);
	ck_assert_str_eq(values_in(TRACE), values_in("snapshot"));
	recording_stop(&service);
}

TEST(the_sdk_starts_late_and_reads_as_it_goes)
{
	struct job service = service_start("");
	struct consumer_client *sdk = consumer_connect(geteuid());
	ObserveEventsRequest observe = OBSERVE_EVENTS_REQUEST__INIT;

	setenv("TRACETAP_INIT_WAIT_MS", "20000", 1);
	observe.events_to_observe = (ObservableEvents__Type[]){ 1, 2 };
	observe.n_events_to_observe = 2;

	uint64_t events = consumer_post(sdk, "ObserveEvents", &observe, -1);
	uint64_t held = consumer_enable(sdk, BUFFER TRACK_EVENTS "deferred_start: true", -1);
	ck_assert_int_eq(query(sdk)->num_sessions_started, 0);
	shell_ok("sdk_actor mark=early");
	ck_assert(consumer_call(sdk, "StartTracing", NULL));
	ck_assert(consumer_await(sdk, events)->has_more);
	shell_ok("sdk_actor mark=one");
	consumer_read(sdk, "part");
	shell_ok("sdk_actor mark=two");
	ck_assert(consumer_call(sdk, "DisableTracing", NULL));
	/* Asked for before the end, it waits for it. */
	consumer_read(sdk, TRACE);
	ck_assert_str_eq(consumer_await_end(sdk, held), "");
	ck_assert_str_eq(events_in("part"), "plain/one ");
	ck_assert_str_eq(events_in(TRACE), "plain/two ");
	assert_lacks(recording_stop(&service), "warning");
}

TEST(a_detached_recording_outlives_its_client)
{
	struct job service = service_start("");
	struct consumer_client *first = consumer_connect(geteuid());
	EnableTracingRequest listen = ENABLE_TRACING_REQUEST__INIT;
	AUTO_FD int fd = create(TRACE);

	consumer_enable(first, BUFFER MESSAGES(7) "write_into_file: true", fd);
	ck_assert(call_with_key(first, "Detach", "key"));
	client_close(first->client);
	shell_ok("tracetap --is_detached key");

	struct consumer_client *second = consumer_connect(geteuid());
	ck_assert(!call_with_key(second, "Attach", "other key"));
	ck_assert(call_with_key(second, "Attach", "key"));
	ck_assert(!call_with_key(consumer_connect(geteuid()), "Attach", "key"));
	ck_assert(call_with_key(second, "Detach", "key"));

	struct consumer_client *third = consumer_connect(geteuid());
	ck_assert(call_with_key(third, "Attach", "key"));
	PROTO_SET(&listen, attach_notification_only, true);

	uint64_t held = consumer_post(third, "EnableTracing", &listen, -1);
	test_wait_until(messages_in(TRACE) == 7 || (shell("tracetap flush"), false));
	ck_assert(consumer_call(third, "DisableTracing", NULL));
	ck_assert_str_eq(consumer_await_end(third, held), "");
	ck_assert_str_eq(trace_report(TRACE, ".trust.complete"), "true");
	recording_stop(&service);
}

TEST(a_trigger_has_the_client_take_a_snapshot)
{
	struct job service = service_start("");
	struct consumer_client *consumer = consumer_connect(geteuid());
	ObserveEventsRequest observe = OBSERVE_EVENTS_REQUEST__INIT;
	CloneSessionRequest clone = CLONE_SESSION_REQUEST__INIT;

	consumer_record(consumer,
			BUFFER MESSAGES(4) "trigger_config { trigger_mode: CLONE_SNAPSHOT "
					   "trigger_timeout_ms: 100000 triggers { name: 'now' "
					   "stop_delay_ms: 20 } }",
			-1);
	observe.events_to_observe = (ObservableEvents__Type[]){ 4 };
	observe.n_events_to_observe = 1;

	uint64_t events = consumer_post(consumer, "ObserveEvents", &observe, -1);
	ck_assert(consumer_call(consumer, "QueryCapabilities", NULL));
	shell_ok("tracetap trigger_perfetto other now");

	const ObserveEventsResponse *event =
		consumer_await_message(consumer, events, &observe_events_response__descriptor);
	ck_assert_str_eq(event->events->clone_trigger_hit->trigger_name, "now");
	PROTO_SET(&clone, session_id, event->events->clone_trigger_hit->tracing_session_id);

	struct consumer_client *second = consumer_connect(geteuid());
	ck_assert(consumer_call(second, "CloneSession", &clone));
	consumer_read(second, TRACE);
	ck_assert_uint_eq(messages_in(TRACE), 4);
	client_close(consumer->client);
	recording_stop(&service);
}

TEST(a_streamed_recording_is_cloned_into_the_clients_file)
{
	struct job service = service_start("");
	struct job plain = recording_start_config(
		MESSAGES(6) "write_into_file: true unique_session_name: 'long'");
	AUTO_FD int fd = create("copy");

	ck_assert(clone_by_name(consumer_connect(geteuid()), "long", fd)->was_write_into_file);
	ck_assert_uint_eq(messages_in("copy"), 6);
	recording_stop(&plain);
	recording_stop(&service);
}

TEST(programs_stay_connected_and_are_listed)
{
	struct job service = service_start("");
	struct consumer_client *consumer = consumer_connect(geteuid());
	struct job actor = job_start("sdk_actor init await=done");

	test_wait_until(query(consumer)->n_producers == 2);
	ck_assert_str_eq(query(consumer)->producers[1]->name, "sdk_actor");
	test_wait_until(strstr(shell_ok("tracetap --query --long"), "net.dump"));
	assert_contains(shell_ok("tracetap --query"), "\nlinux.process_stats ");
	assert_contains(shell_ok("tracetap --query-raw | tr -d '\\0'"), "Has no tags");
	touch("done");
	actor_finish(&actor);
	recording_stop(&service);
}

TEST(a_shutdown_ends_recordings_and_lets_them_be_read)
{
	struct job service = service_start("");
	struct consumer_client *consumer = consumer_connect(geteuid());
	uint64_t held = consumer_record(consumer, BUFFER MESSAGES(5), -1);

	kill(service.pid, SIGTERM);
	ck_assert_str_eq(consumer_await_end(consumer, held), "");
	consumer_read(consumer, TRACE);
	ck_assert_uint_eq(messages_in(TRACE), 5);
	actor_finish(&service);
}

TEST(kernel_events_come_with_names)
{
	test_need_kernel();

	struct job service = service_start("");
	struct consumer_client *consumer = consumer_connect(0);
	uint64_t held = consumer_record(
		consumer,
		BUFFER "data_sources { config { name: 'linux.ftrace' ftrace_config { "
		       "ftrace_events: 'sched/sched_process_exec' } } } "
		       "data_sources { config { name: 'linux.process_stats' } }",
		-1);

	shell_ok("cp /bin/true served_true && ./served_true");
	consumer_call(consumer, "DisableTracing", NULL);
	ck_assert_str_eq(consumer_await_end(consumer, held), "");
	consumer_read(consumer, TRACE);
	shell_ok("tracetap dump " TRACE " | grep -q 'sched_process_exec.*served_true'");
	recording_stop(&service);
}
