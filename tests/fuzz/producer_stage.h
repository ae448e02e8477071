/*
 * A program, the relay, and a recording with one small buffer and one offer, all on one thread. For
 * the fuzzers of what programs send.
 */
#pragma once

#include <assert.h>

#include "base/socket.h"
#include "producers/messages.h"
#include "producers/relay/members.h"
#include "producers/relay/program.h"
#include "protos/wire.h"

#define STAGE_UID 1234
#define METHOD_INITIALIZE 1
#define METHOD_REGISTER_SOURCE 2
#define METHOD_COMMIT 4
#define METHOD_GET_COMMANDS 5

struct stage {
	struct service service;
	struct source_host host;
	struct source_env env;
	struct source_options options;
	struct notes notes;
	TraceConfig config;
	TraceConfig__DataSource block;
	DataSourceConfig source;
	struct source_entry entry;

	struct relay relay;
	int program_fd, notices_fd;
	struct relay_program *program; /* these two are NULL while they are not there */
	struct producer *producer;
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The input is a script. At its end, these give zeros and empty spans. */
static inline struct span take_bytes(struct span *script, size_t most)
{
	struct span taken = span_of(script->data, MIN(most, script->size));

	*script = span_of(script->data + taken.size, script->size - taken.size);
	return taken;
}

static inline uint8_t take_byte(struct span *script)
{
	return script->size ? take_bytes(script, 1).data[0] : 0;
}

static inline struct span take_sized(struct span *script)
{
	return take_bytes(script, take_byte(script));
}

static inline void stage_scribble(const struct shm *shm, struct span *script)
{
	size_t at = take_byte(script) % 4 * SHM_MIN_PAGE_SIZE + take_byte(script);
	struct span bytes = take_sized(script);

	if (shm->base && at + bytes.size <= shm->size)
		memcpy(shm->base + at, bytes.data, bytes.size);
}

static inline void stage_ignore_trigger(struct source_host *host,
					const struct trigger_request *request)
{
	(void)host, (void)request;
}

static inline void send_bytes(int fd, struct span bytes)
{
	send(fd, bytes.data, bytes.size, MSG_NOSIGNAL);
}

/* The top bit of `method` is drop_reply. */
static inline void send_call(int fd, uint8_t method, struct span arguments)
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
static inline void send_greeting(int fd)
{
	send_call(fd, METHOD_INITIALIZE, span_of_text("\x10\x80\x80\x01"));
	send_call(fd, METHOD_GET_COMMANDS, span_of_text(""));
	send_call(fd, METHOD_REGISTER_SOURCE,
		  span_of_text("\x0a\x09\x0a\x01s\x10\x01\x18\x01\x20\x01"));
}

static inline void stage_connect(struct stage *stage)
{
	int program[2], member[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, program) < 0 ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, member) < 0)
		abort();
	relay_init(&stage->relay, stage->env.loop);
	relay_add_member(&stage->relay, member[0], true);
	stage->program =
		program_new(&stage->relay, account_connect(&stage->relay.limits, STAGE_UID),
			    program[0], (struct ucred){ 1, STAGE_UID, 0 });
	stage->program_fd = program[1];
	stage->notices_fd = member[1];
}

static inline void stage_run_relay(struct stage *stage)
{
	struct relay_channel *channel = stage->relay.members.first->channels.first;
	enum link_progress progress;

	if (channel)
		channel->link.watch.ready(channel, EPOLLIN | EPOLLOUT);
	if (!stage->program)
		return;
	link_ready(&stage->program->link, EPOLLIN | EPOLLOUT);
	while ((progress = program_work(stage->program)) == LINK_BUSY)
		continue;
	if (progress == LINK_CLOSED)
		program_free(TAKE(stage->program));
}

static inline void stage_run_recording(struct stage *stage)
{
	struct service *service = &stage->service;
	struct relay_notice notice;
	enum link_progress progress;
	int fd = -1;

	while (!stage->producer &&
	       socket_receive(stage->notices_fd, &notice, sizeof(notice), 0, &fd) > 0)
		if (fd >= 0)
			stage->producer = producer_new(
				service, account_connect(&service->user_limits, STAGE_UID), fd, 1,
				NULL);
	if (!stage->producer)
		return;
	link_ready(&stage->producer->link, EPOLLIN | EPOLLOUT);
	while ((progress = messages_work(stage->producer)) == LINK_BUSY)
		continue;
	if (progress == LINK_CLOSED)
		producer_free(TAKE(stage->producer));
}

/* Lets a request go to the other end, and its answer come back. */
static inline void stage_run(struct stage *stage)
{
	for (int i = 0; i < 2; i++) {
		stage_run_relay(stage);
		stage_run_recording(stage);
	}
}

static inline void stage_open(struct stage *stage, enum buffer_policy policy, size_t size)
{
	struct service *service = &stage->service;
	struct error err;

	*stage = (struct stage){
		.service = { .source.env = &stage->env, .phase = SERVICE_STARTED },
		.host.trigger = stage_ignore_trigger,
		.env = { &stage->host, loop_new(&err), writer_new(1, &err), &stage->notes,
			 &stage->config, &stage->options, &stage->entry, 1 },
		.notes = NOTES_INIT,
		.config = TRACE_CONFIG__INIT,
		.block = TRACE_CONFIG__DATA_SOURCE__INIT,
		.source = DATA_SOURCE_CONFIG__INIT,
		.entry = { &stage->block, &stage->source },
	};
	stage->source.name = "s";
	buffer_init(writer_buffer(stage->env.writer, 0), writer_pool(stage->env.writer), policy,
		    size);
	service->stats = writer_producer_stats(stage->env.writer);
	user_limits_init(&service->user_limits);
	origins_init(&service->origins, stage->env.writer, &stage->notes);
	offers_build(&service->offers, &stage->env, &err);
	stage_connect(stage);
}

/* Whatever came in, each packet is whole and bears the service's stamp, and no other. */
static inline void stage_check_packets(struct span file)
{
	struct wire_field packet;
	struct wire_field field;

	while (wire_take_field(&file, &packet)) {
		int uids = 0;
		int sequence_ids = 0;

		while (wire_take_field(&packet.bytes, &field)) {
			uids += field.number == FIELD_TracePacket_trusted_uid;
			sequence_ids +=
				field.number == FIELD_TracePacket_trusted_packet_sequence_id;
			assert(field.number != FIELD_TracePacket_trusted_uid ||
			       field.value == STAGE_UID);
		}
		assert(packet.bytes.size == 0 && uids == 1 && sequence_ids == 1);
	}
	assert(file.size == 0);
}

/* Writes a file as a snapshot would, and checks it. */
static inline void stage_snapshot(struct stage *stage)
{
	slice_list slices = { 0 };

	writer_capture_begin(stage->env.writer);
	origins_introduce(&stage->service.origins);
	writer_capture_end(stage->env.writer, &slices);
	buffer_share(writer_buffer(stage->env.writer, 0), &slices);
	for (size_t i = 0; i < slices.count; i++)
		stage_check_packets(span_of(slices.items[i].block->data, slices.items[i].size));
	slice_list_release(&slices);
}

static inline void stage_close(struct stage *stage)
{
	struct service *service = &stage->service;

	close(stage->program_fd);
	while (stage->program || stage->producer)
		stage_run(stage);
	close(stage->notices_fd);
	relay_release(&stage->relay);
	assert(stage->relay.limits.bytes == 0 && map_count(&stage->relay.limits.accounts) == 0);
	stage_snapshot(stage);
	origins_clear(&service->origins);
	assert(service->user_limits.bytes == 0 && map_count(&service->user_limits.accounts) == 0);
	offers_clear(&service->offers);
	notes_clear(&stage->notes);
	writer_free(stage->env.writer);
	loop_free(stage->env.loop);
}
