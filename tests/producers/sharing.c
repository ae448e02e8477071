/* Several recordings of the same programs, which start, end, stall and die in any order. */
#include "tests/producers/client.h"

#define ONLY(category)                                                      \
	"data_sources { config { name: 'track_event' track_event_config { " \
	"disabled_categories: '*' enabled_categories: '" category "' } } }"

static pid_t relay_pid(void)
{
	struct ucred peer;
	int fd = socket_connect_as(geteuid());

	ck_assert_int_eq(
		getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }), 0);
	close(fd);
	/* That is who made the socket, and the relay is its only child. */
	return atoi(shell_ok("cat /proc/%d/task/*/children", peer.pid));
}

static bool has_ended(pid_t pid)
{
	return shell("grep -q '^State:.[^Z]' /proc/%d/status", pid).status != 0;
}

static void end_by(struct recorder *recorder, int signal_number)
{
	kill(recorder->service, signal_number);
	ck_assert_int_eq(job_wait(&recorder->job).status,
			 signal_number == SIGKILL ? 128 + SIGKILL : 0);
}

TEST_LOOP(each_gets_its_own_time_whichever_ends_first, 4)
{
	struct recorder first = recorder_start_to(TRACETAP, TRACK_EVENTS, "first");
	pid_t relay = relay_pid();
	struct job actor = job_start("sdk_actor mark=early touch=1 await=go1 mark=both touch=2 "
				     "await=go2 mark=late touch=3 until=off");

	await_file("1");

	struct recorder second = recorder_start_to(TRACETAP, TRACK_EVENTS, "second");
	touch("go1");
	await_file("2");
	end_by(_i % 2 ? &second : &first, _i / 2 ? SIGKILL : SIGTERM);
	touch("go2");
	await_file("3");
	assert_contains(recorder_stop(_i % 2 ? &first : &second), " 0 lost");
	ck_assert_int_eq(access(test_getenv(PRODUCER_SOCKET_VARIABLE), F_OK), -1);
	actor_finish(&actor);
	test_wait_until(has_ended(relay));
	if (_i != 2)
		ck_assert_str_eq(events_in("first"), _i % 2 ? "plain/early plain/both plain/late "
							    : "plain/early plain/both ");
	if (_i != 3)
		ck_assert_str_eq(events_in("second"),
				 _i % 2 ? "plain/both " : "plain/both plain/late ");
}

TEST(each_gets_what_it_asks_for)
{
	struct recorder first = recorder_start_to(TRACETAP, ONLY("net.send"), "first");
	struct recorder second = recorder_start_to(TRACETAP, ONLY("gfx"), "second");

	ck_assert_int_eq(shell("exec sdk_actor categories die").status, 128 + SIGKILL);
	recorder_stop(&first);
	recorder_stop(&second);
	ck_assert_str_eq(events_in("first"), "net.send/event always/event ");
	ck_assert_str_eq(events_in("second"), "gfx/event always/event ");
}

/* As a program with Perfetto's SDK sees them: one connection, one memory, distinct ids. */
TEST(one_connection_serves_both)
{
	struct recorder first = recorder_start_to(TRACETAP, OFFER(""), "first");
	struct client *client = client_join("app");
	struct client one = *client;
	struct recorder second = recorder_start_to(TRACETAP, OFFER(""), "second");

	CLIENT_EXPECT(client, setup_data_source);
	CLIENT_EXPECT(client, start_data_source);
	ck_assert_uint_ne(client->instance, one.instance);
	ck_assert_uint_ne(client->config->target_buffer, one.config->target_buffer);
	ck_assert_uint_le(client->config->target_buffer, UINT16_MAX);
	client_commit(client, client_fill(client, (struct shm_chunk_header){ .writer_id = 2 },
					  FRAGMENTS(value_packet(2, 0))));
	client_fill(client, (struct shm_chunk_header){ .writer_id = 1 },
		    FRAGMENTS(value_packet(1, 0), value_packet(0, 0)));

	/* One answer, to the later flush, ends both. */
	struct job one_flush = job_start("tracetap snapshot -o snapshot --pid %d", first.service);
	uint64_t earlier = CLIENT_EXPECT(client, flush)->flush->request_id;
	struct job other_flush = job_start("tracetap flush --pid %d", second.service);
	const GetAsyncCommandResponse *later = CLIENT_EXPECT(client, flush);
	ck_assert_uint_gt(later->flush->request_id, earlier);
	client_answer_flush(client, later);
	actor_finish(&one_flush);
	actor_finish(&other_flush);
	ck_assert_str_eq(values_in("snapshot"), "1 ");

	end_by(&first, SIGKILL);
	ck_assert_uint_eq(CLIENT_EXPECT(client, stop_data_source)->stop_data_source->instance_id,
			  one.instance);
	assert_contains(client_finish(client, &second), " 0 lost");
	ck_assert_str_eq(values_in("second"), "2 ");
}

/* Each burst fits in the program's memory, and all of them are more than the relay holds. */
TEST_LOOP(a_stalled_recording_costs_the_other_nothing, 2)
{
	const char *config =
		TRACK_EVENTS "producers { producer_name: 'sdk_actor' shm_size_kb: 2048 }";
	struct recorder recorders[2];

	/* Apart, since `tracetap flush` first asks each recording that it can see for its name. */
	for (int i = 0; i < 2; i++) {
		setenv("TRACETAP_RUNTIME_DIR", test_format("run%d", i), 1);
		recorders[i] = recorder_start_to(TRACETAP, config, test_format("%d", i));
	}

	struct job actor = job_start("sdk_actor init touch=up $(for i in 1 2 3 4 5 6; do "
				     "echo await=go$i slices=30000 touch=done$i; done)");
	await_file("up");
	recording_pause(&recorders[_i].job);
	for (int i = 1; i <= 6; i++) {
		shell_ok("TRACETAP_RUNTIME_DIR=run%d tracetap flush && touch go%d", !_i, i);
		await_file(test_format("done%d", i));
	}
	actor_finish(&actor);
	shell_ok("sdk_actor mark=newcomer");
	assert_contains(recorder_stop(&recorders[!_i]), " 360,001 events, 0 lost");
	kill(recorders[_i].service, SIGCONT);

	const char *summary = recorder_stop(&recorders[_i]);
	assert_contains(summary, "this recording fell behind");
	assert_lacks(summary, "crashed");
	ck_assert_int_eq(summary_number(summary, " events, ") + summary_number(summary, " lost\n"),
			 360000);
}

TEST(another_relay_follows_one_that_is_killed)
{
	struct recorder first = recorder_start_to(TRACETAP, TRACK_EVENTS, "first");
	struct recorder second = recorder_start_to(TRACETAP, TRACK_EVENTS, "second");
	struct job actor = job_start("sdk_actor init touch=up $(yes 'mark=x nap' | head -9999)");

	await_file("up");
	kill(relay_pid(), SIGKILL);
	for (int i = 0; i < 2; i++)
		test_wait_until(
			shell("sdk_actor mark=after && tracetap snapshot -o snapshot --pid %d && "
			      "tracetap dump snapshot | grep -q name=after",
			      (i ? first : second).service)
				.status == 0);
	kill(actor.pid, SIGKILL);
	assert_contains(recorder_stop(&first), "'sdk_actor' were lost: tracetap-relay ended");
	assert_contains(recorder_stop(&second), "an unknown number lost");
}

TEST(the_relay_keeps_nothing_of_its_starter)
{
	struct recorder first = recorder_start_to(TRACETAP, TRACK_EVENTS, "first 7>held");
	pid_t relay = relay_pid();

	shell_ok("sdk_actor init");
	assert_lacks(shell_ok("ls -l /proc/%d/fd /proc/%d/cwd", relay, relay),
		     shell_ok("printf %%s \"$PWD\""));
	kill(relay, SIGTERM);
	shell_ok("sdk_actor mark=still");
	recorder_stop(&first);
	ck_assert_str_eq(events_in("first"), "plain/still ");
}

TEST(another_user_cannot_join)
{
	struct recorder recorder = recorder_start(TRACETAP, OFFER(""));
	int fd = socket_connect_as(geteuid() ?: NOBODY);
	static const char join[] = "\x19\0\0\0\x10\x01\x1a\x15\x0a\x13TracetapRelay1.Join";
	char reply[10];

	ck_assert_int_eq(write(fd, join, sizeof(join) - 1), sizeof(join) - 1);
	ck_assert_int_eq(recv(fd, reply, sizeof(reply), MSG_WAITALL), sizeof(reply));
	ck_assert_int_eq(reply[9], geteuid() != 0);
	close(fd);
	recorder_stop(&recorder);
}

TEST(the_socket_is_bound_under_its_own_name)
{
	struct recorder recorder = recorder_start(TRACETAP, OFFER(""));

	assert_contains(test_read_file("/proc/net/unix", NULL),
			test_format(" %s\n", getenv(PRODUCER_SOCKET_VARIABLE)));
	recorder_stop(&recorder);
}

TEST(an_empty_choice_of_categories_is_spelt_out)
{
	struct recorder recorder = recorder_start(TRACETAP, TRACK_EVENTS);
	struct client *client = client_connect("app");

	client_register(client, (DataSourceDescriptor){ .name = "track_event" });
	while (!client_command(client)->setup_data_source)
		continue;
	ck_assert_str_eq(client->config->track_event_config->enabled_categories[0], "*");
	ck_assert_uint_eq(client->config->track_event_config->n_disabled_tags, 2);
	client_finish(client, &recorder);
}

TEST(a_recording_that_a_program_has_no_room_for_says_so)
{
	const char *seven = TRACK_EVENTS TRACK_EVENTS TRACK_EVENTS TRACK_EVENTS TRACK_EVENTS
		TRACK_EVENTS TRACK_EVENTS;
	struct recorder first = recorder_start_to(TRACETAP, seven, "first");
	struct recorder second = recorder_start_to(TRACETAP, TRACK_EVENTS, "second");
	struct job actor = job_start("sdk_actor init touch=up await=go mark=in");

	await_file("up");

	struct recorder third = recorder_start_to(TRACETAP, TRACK_EVENTS, "third");
	touch("go");
	actor_finish(&actor);
	assert_contains(recorder_stop(&third), "as many recordings as it can be");
	assert_contains(recorder_stop(&second), " 1 events, 0 lost");
	assert_contains(recorder_stop(&first), " 1 events, 0 lost");
}
