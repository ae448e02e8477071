/* A producer's socket: any bytes and any calls, between the steps of a recording. */
#include <sys/socket.h>

#include "tests/fuzz/producer_stage.h"

#define METHOD_INITIALIZE 1
#define METHOD_REGISTER_SOURCE 2
#define METHOD_GET_COMMANDS 5

static void send_bytes(int fd, struct span bytes)
{
	send(fd, bytes.data, bytes.size, MSG_NOSIGNAL);
}

/* The top bit of `method` is drop_reply. */
static void send_call(int fd, uint8_t method, struct span arguments)
{
	uint8_t frame[300];
	uint8_t *out =
		wire_put_number(frame + IPC_FRAME_HEADER_SIZE, FIELD_IPCFrame_request_id, method);
	uint8_t *call = wire_begin(out, FIELD_IPCFrame_msg_invoke_method, 2);

	out = wire_put_number(call, FIELD_IPCFrame_InvokeMethod_service_id, 1);
	out = wire_put_number(out, FIELD_IPCFrame_InvokeMethod_method_id, method % 16);
	out = wire_put_number(out, FIELD_IPCFrame_InvokeMethod_drop_reply, method >> 7);
	out = wire_put_bytes(out, FIELD_IPCFrame_InvokeMethod_args_proto, arguments.data,
			     arguments.size);
	wire_end(call, out, 2);

	uint32_t size = out - frame - IPC_FRAME_HEADER_SIZE;
	memcpy(frame, &size, sizeof(size));
	send_bytes(fd, span_of(frame, out - frame));
}

/* Asks for 16 KiB, and registers the source "s" with every notification. */
static void send_greeting(int fd)
{
	send_call(fd, METHOD_INITIALIZE, span_of_text("\x10\x80\x80\x01"));
	send_call(fd, METHOD_GET_COMMANDS, span_of_text(""));
	send_call(fd, METHOD_REGISTER_SOURCE,
		  span_of_text("\x0a\x09\x0a\x01s\x10\x01\x18\x01\x20\x01"));
}

static void play_step(struct stage *stage, struct producer *producer, int fd, struct span *script)
{
	uint8_t step = take_byte(script);

	switch (step % 8) {
	case 0:
		send_bytes(fd, take_sized(script));
		break;
	case 1:
		stage_scribble(&producer->reader.shm, script);
		break;
	case 2:
		producer_flush(producer, 1 + step / 8, (struct flush_flags){ 0 });
		break;
	case 3:
		(step & 8 ? producer_give_up : producer_clear_state)(producer);
		break;
	case 4:
		if (step & 8)
			stage->service.phase = SERVICE_STOPPING;
		producer_catch_up(producer);
		break;
	default:
		step = take_byte(script);
		send_call(fd, step, take_sized(script));
	}
}

static bool work_until_idle(struct producer *producer)
{
	enum port_progress progress;

	link_ready(&producer->link, EPOLLIN);
	while ((progress = port_work(producer)) == PORT_BUSY)
		continue;
	return progress != PORT_CLOSED;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct stage stage;
	struct span script = span_of(data, size);
	int fds[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds) < 0)
		abort();
	stage_open(&stage, BUFFER_RING, 256);

	struct producer *producer =
		producer_new(&stage.service, account_connect(&stage.service.user_limits, STAGE_UID),
			     fds[0], 1, NULL);
	if (take_byte(&script) % 4)
		send_greeting(fds[1]);

	bool is_open;
	while ((is_open = work_until_idle(producer)) && script.size)
		play_step(&stage, producer, fds[1], &script);
	close(fds[1]);
	while (is_open)
		is_open = work_until_idle(producer);
	producer_free(producer);
	stage_close(&stage);
	return 0;
}
