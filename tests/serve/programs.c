/* Perfetto's own command against `tracetap serve`, and tracetap under Perfetto's names. */
#include "tests/serve/client.h"

static struct job start_for_perfetto(const char *config)
{
	test_need_program("perfetto");
	test_write_file("config.pbtxt", config);
	shell_ok("sed -i \"s/'/\\\"/g\" config.pbtxt");
	return service_start("");
}

TEST_LOOP(perfetto_records_for_a_time, 2)
{
	struct job service = start_for_perfetto(
		test_format(BUFFER MESSAGES(500) "duration_ms: 200 write_into_file: %s",
			    _i ? "true" : "false"));

	shell_ok("perfetto --txt -c config.pbtxt -o " TRACE);
	ck_assert_uint_eq(messages_in(TRACE), 500);
	ck_assert_str_eq(trace_report(TRACE, ".trust.complete"), "true");
	recording_stop(&service);
	trace_assert_imports_cleanly(TRACE);
}

TEST(perfetto_waits_queries_clones_and_is_interrupted)
{
	struct job service = start_for_perfetto(BUFFER TRACK_EVENTS
						"unique_session_name: 'mine' duration_ms: 100000");
	pid_t pid = atoi(shell_ok("perfetto --background-wait --txt -c config.pbtxt -o " TRACE));

	setenv("TRACETAP_INIT_WAIT_MS", "20000", 1);
	shell_ok("sdk_actor mark=one");
	assert_contains(shell_ok("perfetto --query"), "mine");
	assert_contains(shell_ok("perfetto --query"), "linux.ftrace");
	shell_ok("perfetto --clone-by-name mine -o copy && sdk_actor mark=two");
	kill(pid, SIGINT);
	test_wait_until(shell("grep -q '^State:.[^Z]' /proc/%d/status", pid).status != 0);
	ck_assert_str_eq(events_in("copy"), "plain/one ");
	ck_assert_str_eq(events_in(TRACE), "plain/one plain/two ");
	recording_stop(&service);
}

TEST(perfetto_detaches_and_attaches)
{
	struct job service =
		start_for_perfetto(BUFFER MESSAGES(5) "write_into_file: true duration_ms: 100000");

	shell_ok("perfetto --detach=key --txt -c config.pbtxt -o " TRACE);
	shell_ok("perfetto --is_detached=key");
	ck_assert_int_eq(shell("perfetto --is_detached=other").status, 2);
	shell_ok("perfetto --attach=key --stop");
	ck_assert_int_eq(shell("perfetto --is_detached=key").status, 2);
	ck_assert_uint_ge(messages_in(TRACE), 5);
	recording_stop(&service);
}

TEST(perfetto_clones_on_a_trigger)
{
	struct job service = start_for_perfetto(
		BUFFER MESSAGES(5) "trigger_config { trigger_mode: CLONE_SNAPSHOT "
				   "trigger_timeout_ms: 100000 triggers { name: 'now' } }");
	struct job perfetto = job_start("perfetto --txt -c config.pbtxt -o " TRACE);

	test_wait_until(strstr(shell_ok("tracetap list"), " recording "));
	shell_ok("tracetap trigger_perfetto now");
	test_wait_until(
		shell("tracetap report " TRACE ".0 && grep -q tracetap.end " TRACE ".0").status ==
		0);
	ck_assert_uint_eq(messages_in(TRACE ".0"), 5);
	recording_stop(&perfetto);
	assert_lacks(recording_stop(&service), "warning");
}

TEST(it_acts_as_the_program_whose_name_it_has)
{
	shell_ok("for name in perfetto trigger_perfetto traced traced_probes; do ln -s \"$(command "
		 "-v tracetap)\" $name; done");
	assert_contains(shell("./trigger_perfetto stop").err, "no recording listens");

	pid_t traced =
		atoi(shell_ok("./traced --background --set-socket-permissions %u:0660:%u:0640",
			      getegid(), getegid()));
	pid_t probes = atoi(shell_ok("./traced_probes --background"));
	ck_assert_str_eq(
		shell_ok("stat -c %%a $" PRODUCER_SOCKET_VARIABLE " $" CONSUMER_SOCKET_VARIABLE),
		"660\n640\n");
	ck_assert(consumer_call(consumer_connect(geteuid()), "QueryCapabilities", NULL));
	test_write_file(
		"config.pbtxt",
		BUFFER MESSAGES(
			3) "trigger_config { trigger_mode: STOP_TRACING trigger_timeout_ms: 100000 "
			   "triggers { name: 'stop' producer_name_regex: 'perfetto_cmd.*' } }");
	shell_ok("./perfetto --background-wait --txt -c config.pbtxt -o " TRACE);
	assert_contains(shell_ok("tracetap perfetto --query"), "tracetap.test");
	shell_ok("./trigger_perfetto stop");
	test_wait_until(access(TRACE, F_OK) == 0);
	ck_assert_uint_eq(messages_in(TRACE), 3);
	ck_assert_int_eq(kill(probes, SIGTERM), 0);
	ck_assert_int_eq(kill(traced, SIGTERM), 0);
	test_wait_until(access(test_getenv(PRODUCER_SOCKET_VARIABLE), F_OK) < 0);
}
