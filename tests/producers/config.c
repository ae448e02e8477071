/* What a config and the command line ask of the service. */
#include "tests/producers/client.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "producers/listener.h"

#define TEST_MESSAGE                                                                    \
	"data_sources { config { name: 'tracetap.test' for_testing { message_count: 1 " \
	"send_batch_on_register: true } } }"

static const char *socket_path(void)
{
	return getenv(PRODUCER_SOCKET_VARIABLE);
}

TEST(config_is_passed_on_whole)
{
	struct recorder recorder = recorder_start(
		TRACETAP, "buffers { size_kb: 64 } buffers { size_kb: 64 name: 'second' } "
			  "duration_ms: 100000 data_source_stop_timeout_ms: 7000 " OFFER(
				  "target_buffer_name: 'second' trace_duration_ms: 1 "
				  "legacy_config: 'old' chrome_config { trace_config: '{}' } "
				  "gpu_counter_config { counter_ids: 9 } for_testing { seed: 3 }"));
	struct client *client = client_join("app");
	const DataSourceConfig *config = client->config;

	ck_assert_uint_eq(config->trace_duration_ms, 100000);
	ck_assert_uint_eq(config->stop_timeout_ms, 7000);
	ck_assert_uint_ne(config->tracing_session_id, 0);
	ck_assert_str_eq(config->legacy_config, "old");
	ck_assert_str_eq(config->chrome_config->trace_config, "{}");
	ck_assert_uint_eq(config->gpu_counter_config->counter_ids[0], 9);
	ck_assert_uint_eq(config->for_testing->seed, 3);
	client_write_value(client, 1);
	client_finish(client, &recorder);
	ck_assert_uint_eq(stats_in(TRACE)->buffer_stats[0]->chunks_written, 0);
	ck_assert_uint_eq(stats_in(TRACE)->buffer_stats[1]->chunks_written, 1);
}

TEST(fields_from_the_future_are_passed_on)
{
	/* One buffer, and a source whose field 2000 is "new". */
	static const char config[] =
		"\x0a\x02\x08\x40\x12\x18\x0a\x16\x0a\x0e" SOURCE "\x82\x7d\x03"
		"new";

	test_write_bytes("config", config, sizeof(config) - 1);

	struct recorder recorder = { .job = recording_start("-c config -o " TRACE) };
	struct client *client = client_join("app");
	recorder.service = recorder.job.pid;
	ck_assert_uint_eq(client->config->base.n_unknown_fields, 1);
	ck_assert_uint_eq(client->config->base.unknown_fields[0].tag, 2000);
	ck_assert_mem_eq(client->config->base.unknown_fields[0].data, "\3new", 4);
	client_finish(client, &recorder);
}

static const struct {
	unsigned config_kb, config_page_kb, hint_kb, hint_page_kb, kb, page_kb;
	bool warns;
} sizes[] = {
	{ 0, 0, 0, 0, 256, 4 },
	{ 0, 0, 512, 16, 512, 16 },
	{ 64, 8, 512, 16, 64, 8 },
	{ 64, 0, 512, 16, 64, 16 },
	{ 1000000, 4, 0, 0, 32768, 4, true },
	{ 4, 8, 512, 0, 512, 8, true },	 /* smaller than a page */
	{ 36, 8, 512, 0, 512, 8, true }, /* no whole number of pages */
	{ 36, 8, 20, 0, 256, 8, true },
	{ 64, 5, 0, 16, 64, 16, true },
	{ 0, 0, 1000000, 3, 32768, 4 },
};

TEST_LOOP(memory_sizes_fall_back, ARRAY_SIZE(sizes))
{
	InitializeConnectionRequest request = INITIALIZE_CONNECTION_REQUEST__INIT;
	struct recorder recorder = recorder_start(
		TRACETAP,
		test_format(OFFER("") "producers { producer_name: 'other' shm_size_kb: 128 } "
				      "producers { producer_name: 'app' shm_size_kb: %u "
				      "page_size_kb: %u }",
			    sizes[_i].config_kb, sizes[_i].config_page_kb));
	struct client *client = client_bind(socket_connect_as(geteuid()));

	request.producer_name = "app";
	PROTO_SET(&request, shared_memory_size_hint_bytes, sizes[_i].hint_kb * KIB);
	PROTO_SET(&request, shared_memory_page_size_hint_bytes, sizes[_i].hint_page_kb * KIB);
	client_initialize(client, &request, -1);
	client_start(client);
	ck_assert_uint_eq(client->shm.size, sizes[_i].kb * KIB);
	ck_assert_uint_eq(client->shm.page_size, sizes[_i].page_kb * KIB);
	ck_assert_int_eq(strstr(client_finish(client, &recorder), "other sizes") != NULL,
			 sizes[_i].warns);
}

static bool is_offered(const char *producer_name, const char *source_name)
{
	struct client *client = client_connect(producer_name);

	client_register(client, (DataSourceDescriptor){ .name = (char *)source_name });

	bool has_command = client_has_command(client);
	client_close(client);
	return has_command;
}

TEST(name_filters_choose_the_producers)
{
	struct recorder recorder = recorder_start(
		TRACETAP,
		"data_sources { config { name: '" SOURCE "' } producer_name_filter: 'a.c' "
		"producer_name_filter: 'two' producer_name_regex_filter: 'job-[0-9]+' } "
		"data_sources { config { name: 'picky' } producer_name_filter: 'x' }");

	ck_assert(is_offered("a.c", SOURCE) && is_offered("two", SOURCE));
	ck_assert(is_offered("job-12", SOURCE));
	ck_assert(!is_offered("abc", SOURCE) && !is_offered("tw", SOURCE));
	ck_assert(!is_offered("job-12x", SOURCE) && !is_offered("my-job-12", SOURCE));
	ck_assert(!is_offered("two", "picky"));

	const char *summary = recorder_stop(&recorder);
	assert_contains(summary, "picky is not recorded: no program that passes");
	assert_lacks(summary, SOURCE);
}

TEST_LOOP(lockdown_turns_other_users_away, 2)
{
	struct recorder recorder =
		recorder_start(TRACETAP, _i ? OFFER("") "lockdown_mode: LOCKDOWN_SET"
					    : OFFER("") "lockdown_mode: LOCKDOWN_CLEAR");

	InitializeConnectionRequest request = INITIALIZE_CONNECTION_REQUEST__INIT;
	struct client *other = client_bind(socket_connect_as(NOBODY));

	client_initialize(other, &request, -1);
	client_register(other, (DataSourceDescriptor){ .name = SOURCE });
	ck_assert_int_eq(client_has_command(other), !_i);
	client_close(other);
	ck_assert(is_offered("own", SOURCE));
	ck_assert_int_eq(strstr(recorder_stop(&recorder), "user 65534 are turned away") != NULL,
			 _i);
}

TEST(unsupplied_source_is_named)
{
	test_write_file("config.pbtxt",
			"buffers { size_kb: 64 } duration_ms: 10" OFFER(
				"") "data_sources { config { name: 'android.log' } }");

	struct outcome outcome = shell("tracetap --strict -c config.pbtxt -o " TRACE);
	ck_assert_int_eq(outcome.status, 3);
	assert_contains(outcome.err, SOURCE " is not recorded: no program supplied it");
	assert_contains(outcome.err, "android.log is not recorded: only Perfetto's own daemons");
	shell_ok("grep -q '" SOURCE " is not recorded' " TRACE);
}

TEST_LOOP(listens_only_when_there_is_a_use, 2)
{
	struct recorder recorder =
		recorder_start(TRACETAP, _i ? TEST_MESSAGE OFFER("") : TEST_MESSAGE);
	struct stat file = { 0 };

	stat(socket_path(), &file);
	ck_assert_uint_eq(file.st_mode, _i ? S_IFSOCK | 0666 : 0);
	recorder_stop(&recorder);
	ck_assert_int_eq(access(socket_path(), F_OK), -1);
}

TEST_LOOP(socket_of_another_service_is_left_alone, 2)
{
	if (_i)
		setenv(PRODUCER_SOCKET_VARIABLE, test_format("@%s", socket_path()), 1);

	struct error err;
	int other = listener_bind(socket_path(), 0666, (gid_t)-1, &err);

	assert_ok(other, err);
	if (fork() == 0) {
		/* As traced does to a service that it does not know. */
		fcntl(other, F_SETFL, 0);
		for (int i = 0, fd; i < 4 && (fd = accept(other, NULL, NULL)) >= 0; i++)
			send(fd, "\x06\0\0\0\x10\x01\x22\x02\x08\x00", 10, MSG_NOSIGNAL);
		pause();
	}

	struct recorder second = recorder_start(TRACETAP, TEST_MESSAGE OFFER(""));
	const char *summary = recorder_stop(&second);

	assert_contains(summary, "another tracing service is using");
	assert_contains(summary, SOURCE);
	ck_assert_str_eq(values_in(TRACE), "16807 ");

	test_write_file("alone.pbtxt", "buffers { size_kb: 64 }" OFFER(""));
	struct outcome alone = shell("tracetap -c alone.pbtxt -o alone");
	ck_assert_int_eq(alone.status, 1);
	assert_contains(alone.err, "another tracing service is using");
	close(socket_connect_as(geteuid()));
}

TEST(stale_socket_is_replaced_but_a_file_is_not)
{
	struct error err;

	ck_assert_int_eq(close(listener_bind(socket_path(), 0666, (gid_t)-1, &err)), 0);

	struct recorder recorder = recorder_start(TRACETAP, OFFER(""));
	ck_assert(is_offered("app", SOURCE));
	recorder_stop(&recorder);

	test_write_file(socket_path(), "precious");
	recorder = recorder_start(TRACETAP, TEST_MESSAGE OFFER(""));
	assert_contains(recorder_stop(&recorder), "is not a socket");
	ck_assert_str_eq(test_read_file(socket_path(), NULL), "precious");
}

TEST(start_waits_for_every_source_and_named_producer)
{
	struct recorder recorder = recorder_launch(
		"data_sources { config { name: 'late' } } data_sources { config { name: '" SOURCE
		"' } producer_name_filter: 'one' producer_name_filter: 'two' }",
		"--wait-for-producers 10m");
	struct client *one = client_connect("one");

	client_register(one, (DataSourceDescriptor){ .name = SOURCE });
	CLIENT_EXPECT(one, setup_tracing);
	CLIENT_EXPECT(one, setup_data_source);
	ck_assert(is_offered("any", "late"));
	usleep(200000);
	ck_assert(!client_has_command(one));
	ck_assert(is_offered("two", SOURCE));
	CLIENT_EXPECT(one, start_data_source);
	assert_lacks(client_finish(one, &recorder), "warning");
}

TEST(wait_for_producers_ends)
{
	test_write_file("config.pbtxt", "buffers { size_kb: 64 } duration_ms: 10" OFFER(""));

	struct outcome outcome =
		shell("tracetap --wait-for-producers 100ms -c config.pbtxt -o " TRACE);
	ck_assert_int_eq(outcome.status, 0);
	assert_contains(outcome.err, SOURCE " is not recorded");
	assert_lacks(outcome.err, "--wait-for-producers helps");
}

TEST(readiness_waits_for_a_source_to_say_it_has_started)
{
	struct recorder recorder = recorder_launch(OFFER(""), "--wait-for-producers 10m");
	struct client *client = client_connect("app");

	client_register(client,
			(DataSourceDescriptor){ .name = SOURCE, .will_notify_on_start = true });
	test_wait_until(
		strstr(test_read_file(test_format("/proc/self/fd/%d", recorder.job.err_fd), NULL),
		       "'app' is slow to start"));
	client_finish(client, &recorder);
}

TEST(check_explains_and_takes_no_socket)
{
	test_write_file("config.pbtxt", "buffers { size_kb: 64 }" OFFER(""));

	const char *text = shell_ok("tracetap check config.pbtxt");
	assert_contains(text, socket_path());
	assert_contains(text, "offers them " SOURCE);
	ck_assert_int_eq(access(socket_path(), F_OK), -1);
}

#define CHROME(name, filter)                                                                       \
	"data_sources { config { name: '" name "' chrome_config { trace_config: '" filter "' } } " \
	"}"

static const struct {
	const char *config, *categories;
} filters[] = {
	{ CHROME("org.chromium.trace_event", "{\\42included_categories\\42: [\\42blink\\42]}"),
	  "blink __metadata -* " },
	{ CHROME("org.chromium.trace_events", "{\\42excluded_categories\\42: [\\42ipc\\42]}"),
	  "* __metadata -ipc " },
	{ CHROME("track_event", "blink, v8"), "blink v8 __metadata -* " },
	{ CHROME("track_event", "-ipc,disabled-by-default-gpu"),
	  "disabled-by-default-gpu * __metadata -ipc " },
	{ CHROME("org.chromium.trace_event", "old") CHROME("track_event", "new"),
	  "new __metadata -* " },
	{ "data_sources { config { name: 'track_event' chrome_config { trace_config: 'old' } "
	  "track_event_config { enabled_categories: 'kept' } } }",
	  "kept " },
};

TEST_LOOP(old_chrome_filter_becomes_track_event_categories, ARRAY_SIZE(filters))
{
	struct recorder recorder = recorder_start(TRACETAP, filters[_i].config);
	struct client *client = client_connect("org.chromium-1234");
	const char *categories = "";

	client_register(client, (DataSourceDescriptor){ .name = "track_event" });
	while (!client_command(client)->start_data_source)
		continue;
	ck_assert(!client_has_command(client));
	ck_assert_str_eq(client->config->name, "track_event");
	ck_assert_ptr_nonnull(client->config->chrome_config->trace_config);

	const TrackEventConfig *events = client->config->track_event_config;
	for (size_t i = 0; i < events->n_enabled_categories; i++)
		categories = test_format("%s%s ", categories, events->enabled_categories[i]);
	for (size_t i = 0; i < events->n_disabled_categories; i++)
		categories = test_format("%s-%s ", categories, events->disabled_categories[i]);
	ck_assert_str_eq(categories, filters[_i].categories);
	assert_lacks(client_finish(client, &recorder), "warning");
}

TEST(old_chrome_name_is_only_for_chromium)
{
	struct recorder recorder =
		recorder_start(TRACETAP, CHROME("org.chromium.trace_event", "a"));

	ck_assert(!is_offered("app", "track_event"));
	ck_assert(is_offered("old browser", "org.chromium.trace_event"));
	recorder_stop(&recorder);
}

TEST(wait_is_not_ended_by_one_process_of_a_browser)
{
	struct recorder recorder =
		recorder_launch("data_sources { config { name: 'org.chromium.trace_metadata' } }",
				"--wait-for-producers 10m");
	struct client *client = client_connect("org.chromium-1");

	client_register(client, (DataSourceDescriptor){ .name = "org.chromium.trace_metadata2" });
	CLIENT_EXPECT(client, setup_tracing);
	CLIENT_EXPECT(client, setup_data_source);
	usleep(200000);
	ck_assert(!client_has_command(client));
	kill(recorder.service, SIGTERM);
	job_wait(&recorder.job);
}

TEST(broken_chrome_filter_is_refused)
{
	test_write_file("config.pbtxt", "buffers { size_kb: 64 }" CHROME("track_event", "{ oops"));

	struct outcome outcome = shell("tracetap -c config.pbtxt -o " TRACE);
	ck_assert_int_eq(outcome.status, 1);
	assert_contains(outcome.err, "chrome_config.trace_config: its JSON is broken at line 1");
}
