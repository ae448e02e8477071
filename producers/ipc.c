#include "producers/ipc.h"

#include "producers/packet.h"

#define SERVICE_ID 1
#define LENGTH_SIZE 3

static void reply_frame(struct ipc_link *link, uint64_t request, uint32_t kind, struct span body)
{
	uint8_t head[2 * IPC_NUMBER_ROOM];
	uint8_t *out = wire_put_number(head, FIELD_IPCFrame_request_id, request);

	link_queue(link, span_of(head, ipc_put_length(out, kind, body.size) - head), body);
}

void ipc_reply(struct ipc_link *link, uint64_t request, bool has_more, struct span head,
	       struct span tail)
{
	uint8_t frame[IPC_MOST_HEAD + 8 * IPC_NUMBER_ROOM];
	uint8_t *out = wire_put_number(frame, FIELD_IPCFrame_request_id, request);
	uint8_t *reply = wire_begin(out, FIELD_IPCFrame_msg_invoke_method_reply, LENGTH_SIZE);

	out = wire_put_number(reply, FIELD_IPCFrame_InvokeMethodReply_success, true);
	out = wire_put_number(out, FIELD_IPCFrame_InvokeMethodReply_has_more, has_more);
	out = ipc_put_length(out, FIELD_IPCFrame_InvokeMethodReply_reply_proto,
			     head.size + tail.size);
	if (head.size)
		out = mempcpy(out, head.data, head.size);
	wire_put_padded(reply - LENGTH_SIZE, out - reply + tail.size, LENGTH_SIZE);
	link_queue(link, span_of(frame, out - frame), tail);
}

void ipc_reply_empty(struct ipc_link *link, uint64_t request)
{
	ipc_reply(link, request, false, (struct span){ 0 }, (struct span){ 0 });
}

void ipc_refuse(struct ipc_link *link, uint64_t request)
{
	static const uint8_t failure[] = {
		WIRE_TAG(FIELD_IPCFrame_InvokeMethodReply_success, WIRE_VARINT), false
	};

	reply_frame(link, request, FIELD_IPCFrame_msg_invoke_method_reply,
		    span_of(failure, sizeof(failure)));
}

static void bind_service(const struct ipc_service *service, void *owner, struct ipc_link *link,
			 uint64_t request, struct span message)
{
	struct span name = wire_find(message, FIELD_IPCFrame_BindService_service_name).bytes;
	bool is_own = span_is(name, service->name);
	bool is_known = is_own || (service->bind_other && service->bind_other(owner, name));
	uint8_t reply[IPC_MOST_HEAD];
	uint8_t *out = wire_put_number(reply, FIELD_IPCFrame_BindServiceReply_success, is_known);

	if (is_own)
		out = wire_put_number(out, FIELD_IPCFrame_BindServiceReply_service_id, SERVICE_ID);
	for (size_t i = 0; is_own && i < service->method_count; i++) {
		uint8_t *method = wire_begin(out, FIELD_IPCFrame_BindServiceReply_methods, 1);
		const char *text = service->methods[i].name;

		out = wire_put_number(method, FIELD_IPCFrame_BindServiceReply_MethodInfo_id, i + 1);
		out = wire_put_bytes(out, FIELD_IPCFrame_BindServiceReply_MethodInfo_name, text,
				     strlen(text));
		wire_end(method, out, 1);
	}
	reply_frame(link, request, FIELD_IPCFrame_msg_bind_service_reply,
		    span_of(reply, out - reply));
}

static void invoke(const struct ipc_service *service, void *owner, struct ipc_link *link,
		   uint64_t request, struct span message)
{
	uint64_t index = wire_find(message, FIELD_IPCFrame_InvokeMethod_method_id).value - 1;
	struct ipc_call call = {
		.request = request,
		.args = wire_find(message, FIELD_IPCFrame_InvokeMethod_args_proto).bytes,
		.wants_reply = !wire_find(message, FIELD_IPCFrame_InvokeMethod_drop_reply).value,
	};
	bool is_accepted =
		wire_find(message, FIELD_IPCFrame_InvokeMethod_service_id).value == SERVICE_ID &&
		index < service->method_count && bytes_are_message(call.args) &&
		(!service->allows || service->allows(owner, &service->methods[index])) &&
		service->methods[index].run(owner, &call);

	if (call.wants_reply)
		(is_accepted ? ipc_reply_empty : ipc_refuse)(link, request);
}

void ipc_serve(const struct ipc_service *service, void *owner, struct ipc_link *link,
	       struct span frame)
{
	uint64_t request = wire_find(frame, FIELD_IPCFrame_request_id).value;
	struct wire_field invocation = wire_find(frame, FIELD_IPCFrame_msg_invoke_method);
	struct wire_field binding = wire_find(frame, FIELD_IPCFrame_msg_bind_service);

	if (!bytes_are_message(frame))
		return;
	if (invocation.number)
		invoke(service, owner, link, request, invocation.bytes);
	else if (binding.number)
		bind_service(service, owner, link, request, binding.bytes);
}
