/* Who may connect to `tracetap serve`, what they may ask, and clients that go wrong. */
#include "tests/serve/client.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "producers/listener.h"

static void assert_can_record(void)
{
	struct consumer_client *consumer = consumer_connect(geteuid());

	ck_assert_str_eq(
		consumer_await_end(
			consumer,
			consumer_enable(consumer, BUFFER MESSAGES(2) "duration_ms: 20", -1)),
		"");
	consumer_read(consumer, "bystander");
	ck_assert_uint_eq(messages_in("bystander"), 2);
	client_close(consumer->client);
}

/* The tests' other user keeps this process's group. */
static struct job start_for_group(void)
{
	return service_start(test_format("--group %u", getegid()));
}

TEST_LOOP(the_socket_is_roots_alone_without_a_group, 2)
{
	struct job service = _i ? start_for_group() : service_start("");
	struct stat file;

	ck_assert_int_eq(stat(test_getenv(CONSUMER_SOCKET_VARIABLE), &file), 0);
	ck_assert_uint_eq(file.st_mode, S_IFSOCK | (_i ? 0660 : 0600));
	assert_contains(shell("tracetap serve").err, "another tracing service is using");
	assert_contains(shell("tracetap serve --group 'no such'").err, "no group 'no such'");
	recording_stop(&service);
}

TEST_LOOP(an_abstract_name_is_guarded_too, 2)
{
	setenv(CONSUMER_SOCKET_VARIABLE, test_format("@%s", getenv(CONSUMER_SOCKET_VARIABLE)), 1);

	struct job service = _i ? start_for_group() : service_start("");
	ck_assert_int_eq(consumer_connect(NOBODY) != NULL, _i);
	assert_can_record();
	recording_stop(&service);
}

TEST(only_root_may_name_a_path_or_take_much_memory)
{
	static const struct {
		const char *config, *cause;
	} refused[] = {
		{ "write_into_file: true output_path: 'planted'", "output_path" },
		{ "data_sources { config { name: 'linux.inode_file_map' inode_file_config { "
		  "scan_mount_points: '.' } } }",
		  "scan_mount_points" },
		{ "data_sources { config { name: 'linux.inode_file_map' inode_file_config { "
		  "mount_point_mapping { scan_roots: '.' } } } }",
		  "scan_roots" },
		{ "data_sources { config { name: 'linux.ftrace' ftrace_config { instance_name: "
		  "'none' } } }",
		  "instance_name" },
		{ "data_sources { config { name: 'linux.ftrace' ftrace_config { ftrace_events: "
		  "'../none' } } }",
		  "ftrace_events" },
		{ "data_sources { config { name: 'linux.frozen_ftrace' frozen_ftrace_config { "
		  "instance_name: 'none' } } }",
		  "instance_name" },
		{ "data_sources { config { name: 'linux.ftrace' ftrace_config { buffer_size_kb: "
		  "131073 } } }",
		  "for each CPU" },
		{ "buffers { size_kb: 1048576 }", "in all" },
	};
	struct job service = start_for_group();
	struct consumer_client *user = consumer_connect(NOBODY);

	for (size_t i = 0; i < ARRAY_SIZE(refused); i++) {
		const char *error = consumer_await_end(
			user, consumer_enable(user,
					      test_format(BUFFER MESSAGES(1) "duration_ms: 1 %s",
							  refused[i].config),
					      -1));

		assert_contains(error, "only root may");
		assert_contains(error, refused[i].cause);
	}
	ck_assert_int_eq(access("planted", F_OK), -1);

	AUTO_FD int kernels = open("/proc/self/comm", O_WRONLY | O_CLOEXEC);
	assert_contains(
		consumer_await_end(
			user,
			consumer_enable(user, BUFFER MESSAGES(1) "write_into_file: true", kernels)),
		"a file or a pipe");

	struct consumer_client *root = consumer_connect(0);
	ck_assert_str_eq(
		consumer_await_end(
			root, consumer_enable(root,
					      BUFFER MESSAGES(1) "duration_ms: 20 write_into_file: "
								 "true output_path: 'own'",
					      -1)),
		"");
	ck_assert_uint_eq(messages_in("own"), 1);
	recording_stop(&service);
}

TEST(a_user_reaches_only_its_own_recordings)
{
	struct job service = start_for_group();
	struct consumer_client *user = consumer_connect(NOBODY);
	struct consumer_client *root = consumer_connect(0);
	CloneSessionRequest clone = CLONE_SESSION_REQUEST__INIT;
	AttachRequest key = ATTACH_REQUEST__INIT;

	key.key = "key";
	consumer_record(user, BUFFER MESSAGES(1) "unique_session_name: 'users'", -1);
	consumer_record(root, BUFFER MESSAGES(1) "unique_session_name: 'roots'", -1);
	ck_assert(consumer_call(root, "Detach", &key));
	for (int i = 0; i < 2; i++) {
		struct consumer_client *other = consumer_connect(NOBODY);

		ck_assert(!consumer_call(other, "Attach", &key));
		clone.unique_session_name = i ? "users" : "roots";

		const CloneSessionResponse *response = consumer_await_message(
			other, consumer_post(other, "CloneSession", &clone, -1),
			&clone_session_response__descriptor);
		ck_assert_int_eq(response->success, i);
		client_close(other->client);
	}

	const QueryServiceStateResponse *response =
		consumer_await_message(user, consumer_post(user, "QueryServiceState", NULL, -1),
				       &query_service_state_response__descriptor);
	ck_assert_uint_eq(response->service_state->n_tracing_sessions, 1);
	ck_assert_int_eq(response->service_state->tracing_sessions[0]->consumer_uid, NOBODY);
	client_close(user->client);
	shell_ok("tracetap stop roots");
	recording_stop(&service);
}

TEST(clients_of_one_user_are_bounded)
{
	struct job service = start_for_group();
	struct consumer_client *first = consumer_connect(NOBODY);
	int count = 1;

	while (consumer_connect(NOBODY))
		count++;
	ck_assert_int_eq(count, 16);
	assert_can_record();
	client_close(first->client);
	test_wait_until(consumer_connect(NOBODY));
	assert_contains(recording_stop(&service), "user 65534 is turned away");
}

TEST(a_client_that_stalls_dies_or_sends_junk_costs_only_itself)
{
	struct job service = service_start("");
	struct consumer_client *stalled = consumer_connect(geteuid());
	struct consumer_client *junk = consumer_connect(geteuid());
	struct consumer_client *dying = consumer_connect(geteuid());
	AUTO_FD int fd = open(TRACE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	consumer_await_end(stalled,
			   consumer_enable(stalled,
					   BUFFER
					   "duration_ms: 100 data_sources { config { name: "
					   "'tracetap.test' for_testing { send_batch_on_register: "
					   "true message_count: 4 message_size: 1000000 } } }",
					   -1));
	consumer_post(stalled, "ReadBuffers", NULL, -1);
	consumer_record(junk, BUFFER MESSAGES(1), -1);
	ck_assert_int_eq(write(junk->client->fd, "\3\0\0\0abc\xff\xff\xff\xff", 11), 11);
	consumer_record(dying, BUFFER MESSAGES(9) "write_into_file: true", fd);
	assert_can_record();
	client_close(dying->client);
	test_wait_until(strcmp(shell_ok("tracetap list --json"), "[]\n") == 0);
	ck_assert_uint_eq(messages_in(TRACE), 9);
	client_close(stalled->client);
	assert_lacks(recording_stop(&service), "died");
}

TEST(it_takes_the_socket_that_systemd_made)
{
	struct error err;
	int fd = listener_bind(getenv(CONSUMER_SOCKET_VARIABLE), 0600, (gid_t)-1, &err);

	assert_ok(fd, err);
	ck_assert_int_eq(dup2(fd, 9), 9);

	struct job service = job_start("sh -c 'LISTEN_PID=$$ LISTEN_FDS=1 " CONSUMER_SOCKET_VARIABLE
				       "=unused exec tracetap serve' 3<&9");
	assert_can_record();
	recording_stop(&service);
	ck_assert_int_eq(access(test_getenv(CONSUMER_SOCKET_VARIABLE), F_OK), 0);
	assert_contains(
		shell("sh -c 'LISTEN_PID=$$ LISTEN_FDS=1 exec tracetap serve' 3</dev/null").err,
		"no Unix stream socket");
}
