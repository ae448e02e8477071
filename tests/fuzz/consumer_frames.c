/* A client of `tracetap serve`: any bytes and any calls, as a user that is not root. */
#include <sched.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "collector/serve/consumer.h"
#include "tests/fuzz/producer_stage.h"

#define CLIENT_UID 65533
#define METHOD_ENABLE 1

static char directory[] = "/tmp/tracetap-fuzz.XXXXXX";

/* Of the configs that pass every check, only a few test packets are really recorded. */
static bool touches_the_machine(const TraceConfig *config)
{
	for (size_t i = 0; i < config->n_data_sources; i++) {
		const DataSourceConfig *source = config->data_sources[i]->config;
		const TestConfig *test =
			source ? source->for_testing ?: source->for_testing_2018 : NULL;

		if (!test || !source->name || strcmp(source->name, "tracetap.test") != 0 ||
		    test->message_count > 100 || test->max_messages_per_second ||
		    test->message_size > 10000 || config->data_sources[i]->n_producer_name_filter ||
		    config->data_sources[i]->n_producer_name_regex_filter)
			return true;
	}
	return config->trigger_config || config->enable_extra_guardrails || config->output_path;
}

static void remove_directory(void)
{
	char path[sizeof(directory) + 16];

	snprintf(path, sizeof(path), "%s/names.lock", directory);
	unlink(path);
	rmdir(directory);
}

static void keep_to_a_directory(void)
{
	if (!mkdtemp(directory))
		abort();
	atexit(remove_directory);
	setenv("TRACETAP_RUNTIME_DIR", directory, 1);
	setenv("TRACETAP_STATE_DIR", directory, 1);
	setenv(PRODUCER_SOCKET_VARIABLE, "/dev/null/producer", 1);
}

/* A buffer and tracetap.test, then any more fields. */
static void send_config(int fd, struct span more)
{
	static const char start[] = "\x0a\x02\x08\x40\x12\x19\x0a\x17\x0a\x0dtracetap."
				    "test\xca\x3e\x05\x08\x83\x00\x28\x01";
	uint8_t arguments[280];
	uint8_t *config = wire_begin(arguments, FIELD_EnableTracingRequest_trace_config, 2);
	uint8_t *out = mempcpy(mempcpy(config, start, sizeof(start) - 1), more.data, more.size);

	wire_end(config, out, 2);
	send_call(fd, METHOD_ENABLE, span_of(arguments, out - arguments));
}

static void play_step(int fd, struct span *script)
{
	static uint8_t replies[IPC_FRAME_LIMIT];
	uint8_t step = take_byte(script);

	if (step % 8 == 0)
		send_bytes(fd, take_sized(script));
	else if (step % 8 == 1)
		send_config(fd, take_bytes(script, step / 8 * 4));
	else if (step % 8 == 2)
		recv(fd, replies, sizeof(replies), 0);
	else
		send_call(fd, take_byte(script), take_bytes(script, step / 8));
}

/* Two more than the threads. */
static nlink_t task_links(void)
{
	struct stat status;

	if (stat("/proc/self/task", &status) < 0)
		abort();
	return status.st_nlink;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct loop *loop;
	static nlink_t links_at_rest;
	struct span script = span_of(data, size);
	struct timer no_waiting = { 0 };
	struct error err;
	int fds[2];

	if (!loop) {
		keep_to_a_directory();
		loop = loop_new(&err);
		links_at_rest = task_links();
	}
	if (!loop || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds) < 0)
		abort();

	struct consumer *consumer =
		consumer_new(loop, fds[0], CLIENT_UID, touches_the_machine, &err);
	for (bool is_there = true; is_there && script.size; is_there = consumer_work(consumer)) {
		play_step(fds[1], &script);
		timer_after(&no_waiting, loop, 0);
		loop_turn(loop);
	}
	timer_cancel(&no_waiting);
	close(fds[1]);
	/* A client that has gone leaves nothing behind, unless it detached; this ends that too. */
	consumer_shut_down(consumer);
	while (consumer_work(consumer))
		loop_turn(loop);
	consumer_free(consumer);
	/*
	 * A lookup may be left to end by itself. The leak check overlooks the stack of a thread
	 * whose id has been used before, and would take what it holds for lost.
	 */
	while (task_links() > links_at_rest)
		sched_yield();
	return 0;
}
