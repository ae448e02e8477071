#include "producers/caller.h"

#include "base/cleanup.h"
#include "base/libc.h"
#include "base/socket.h"
#include "protos/shared_memory.h"
#include "protos/wire.h"

#define ANSWER_WAIT_S 2
#define LONGEST_TEXT 1024
#define TRIGGERING_PRODUCER "perfetto_cmd_producer" /* what producer_name_regex expects of it */

void caller_limit_waits(int fd)
{
	struct timeval limit = { .tv_sec = ANSWER_WAIT_S };

	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
}

int caller_connect(const char *socket_name)
{
	AUTO_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct sockaddr_un address;
	socklen_t size = producer_socket_address(&address, socket_name);

	if (fd < 0 || !size)
		return size ? -errno : -ENAMETOOLONG;
	caller_limit_waits(fd);
	return connect(fd, (struct sockaddr *)&address, size) < 0 ? -errno : fd_take(&fd);
}

static int receive_all(int fd, void *data, size_t size)
{
	ssize_t received = 0;

	while (size && (received = recv(fd, data, size, MSG_WAITALL)) < 0 && errno == EINTR)
		continue;
	if (received < 0)
		return errno == EAGAIN ? -ETIMEDOUT : -errno;
	return (size_t)received == size ? 0 : -ECONNRESET;
}

int caller_receive(int fd, uint8_t *room, size_t room_size, struct span *frame)
{
	uint32_t size = 0;
	int result = receive_all(fd, &size, sizeof(size));

	if (result == 0)
		result = size > room_size ? -EMSGSIZE : receive_all(fd, room, size);
	*frame = span_of(room, result == 0 ? size : 0);
	return result;
}

/* `kind` is the field of IPCFrame that holds `body`. */
static int send_request(int fd, uint32_t kind, struct span body)
{
	uint8_t frame[2 * LONGEST_TEXT];
	uint8_t *out = wire_put_number(frame + IPC_FRAME_HEADER_SIZE, FIELD_IPCFrame_request_id, 1);

	out = wire_put_bytes(out, kind, body.data, body.size);
	memcpy(frame, &(uint32_t){ out - frame - IPC_FRAME_HEADER_SIZE }, IPC_FRAME_HEADER_SIZE);
	if (socket_send(fd, frame, out - frame, -1) < 0)
		return errno == EPIPE ? -ECONNRESET : -errno;
	return 0;
}

int caller_bind(int fd, const char *service, uint8_t *room, size_t room_size, struct span *reply)
{
	uint8_t body[LONGEST_TEXT];
	uint8_t *out = wire_put_bytes(body, FIELD_IPCFrame_BindService_service_name, service,
				      strlen(service));
	struct span frame = { 0 };
	int result = send_request(fd, FIELD_IPCFrame_msg_bind_service, span_of(body, out - body))
			     ?: caller_receive(fd, room, room_size, &frame);

	*reply = wire_find(frame, FIELD_IPCFrame_msg_bind_service_reply).bytes;
	return result
		       ?: wire_find(*reply, FIELD_IPCFrame_BindServiceReply_success).value
			  ? 0
			  : -ENOENT;
}

static uint64_t method_id(struct span service, const char *name)
{
	struct wire_field method;

	WIRE_FOR_EACH(method, service)
		if (span_is(wire_find(method.bytes, FIELD_IPCFrame_BindServiceReply_MethodInfo_name)
				    .bytes,
			    name))
			return wire_find(method.bytes,
					 FIELD_IPCFrame_BindServiceReply_MethodInfo_id)
				.value;
	return 0;
}

/* The arguments are one field of text, or none if `field` is 0. */
static int call(int fd, struct span service, const char *method, uint32_t field, const char *text)
{
	uint8_t body[LONGEST_TEXT + 64];
	uint8_t *out = wire_put_number(
		body, FIELD_IPCFrame_InvokeMethod_service_id,
		wire_find(service, FIELD_IPCFrame_BindServiceReply_service_id).value);
	struct span reply = { 0 };

	if (strlen(text) >= LONGEST_TEXT)
		return -ENAMETOOLONG;
	out = wire_put_number(out, FIELD_IPCFrame_InvokeMethod_method_id,
			      method_id(service, method));

	uint8_t *args = wire_begin(out, FIELD_IPCFrame_InvokeMethod_args_proto, 2);
	out = field ? wire_put_bytes(args, field, text, strlen(text)) : args;
	wire_end(args, out, 2);

	int result = send_request(fd, FIELD_IPCFrame_msg_invoke_method, span_of(body, out - body))
			     ?: caller_receive(fd, body, sizeof(body), &reply);
	reply = wire_find(reply, FIELD_IPCFrame_msg_invoke_method_reply).bytes;
	return result
		       ?: wire_find(reply, FIELD_IPCFrame_InvokeMethodReply_success).value
			  ? 0
			  : -EPROTO;
}

int caller_fire_triggers(const char *socket_name, char *const *names, size_t count,
			 struct error *err)
{
	AUTO_FD int fd = caller_connect(socket_name);
	uint8_t room[2 * LONGEST_TEXT];
	struct span service;

	if (fd == -ENOENT || fd == -ECONNREFUSED)
		return error_say(err, -fd, "no recording listens for triggers on %s", socket_name);

	int result = MIN(fd, 0) ?: caller_bind(fd, IPC_SERVICE_NAME, room, sizeof(room), &service)
				?: call(fd, service, "InitializeConnection",
					FIELD_InitializeConnectionRequest_producer_name, TRIGGERING_PRODUCER);
	for (size_t i = 0; i < count && result == 0; i++)
		result = call(fd, service, "ActivateTriggers",
			      FIELD_ActivateTriggersRequest_trigger_names, names[i]);
	result = result ?: call(fd, service, "Sync", 0, "");
	return result < 0 ? error_set(err, -result, "send the triggers to %s", socket_name) : 0;
}
